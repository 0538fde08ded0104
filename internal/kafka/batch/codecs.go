package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

const (
	codecNone = iota
	codecGzip
	codecSnappy
	codecLZ4
	codecZstd
)

var errNoRoom = errors.New("the buffer is too small")

// codecs holds the decompressors that are worth reusing, made on first use.
type codecs struct {
	source bytes.Reader
	gzip   gzip.Reader
	zstd   *zstd.Decoder
}

// decompress fills dst from src and returns the size, or errNoRoom. Checksums
// inside src are left alone where that is possible: the batch's CRC covers it.
func (c *codecs) decompress(codec byte, dst, src []byte) (n int, err error) {
	var name string
	switch codec {
	case codecGzip:
		name = "gzip"
		n, err = c.unGzip(dst, src)
	case codecSnappy:
		name = "snappy"
		n, err = unSnappy(dst, src)
	case codecLZ4:
		name = "lz4"
		n, err = unLZ4(dst, src)
	case codecZstd:
		name = "zstd"
		n, err = c.unZstd(dst, src)
	default:
		return 0, corrupt("it states the unknown compression codec %d", codec)
	}
	if err != nil && !errors.Is(err, errNoRoom) {
		return 0, corrupt("%s cannot decompress it: %v", name, err)
	}
	return n, err
}

func (c *codecs) unGzip(dst, src []byte) (int, error) {
	c.source.Reset(src)
	defer c.source.Reset(nil)
	if err := c.gzip.Reset(&c.source); err != nil {
		return 0, err
	}
	for n := 0; n < len(dst); {
		read, err := c.gzip.Read(dst[n:])
		n += read
		if errors.Is(err, io.EOF) {
			return n, nil
		}
		if err != nil {
			return 0, err
		}
	}
	return 0, errNoRoom
}

func (c *codecs) unZstd(dst, src []byte) (int, error) {
	if c.zstd == nil {
		// DecodeAll starts no goroutines, so this needs no Close.
		d, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.IgnoreChecksum(true),
			zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(MaxDecompressed))
		if err != nil {
			return 0, err
		}
		c.zstd = d
	}
	out, err := c.zstd.DecodeAll(src, dst[:0])
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || len(out) > len(dst) {
		return 0, errNoRoom
	}
	if len(out) > 0 && &out[0] != &dst[0] {
		copy(dst, out) // close to the end of dst, the decoder moves to a buffer of its own
	}
	return len(out), err
}

// Java's producer wraps snappy blocks in the framing of the xerial library:
// this magic, two versions, then each block after its length. librdkafka and
// franz-go write one bare block.
var xerialMagic = []byte("\x82SNAPPY\x00")

const xerialHeaderSize = 16

func unSnappy(dst, src []byte) (int, error) {
	if !bytes.HasPrefix(src, xerialMagic) {
		return snappyBlock(dst, src)
	}
	n := 0
	for len(src) > 0 {
		if len(src) >= xerialHeaderSize && bytes.HasPrefix(src, xerialMagic) {
			src = src[xerialHeaderSize:]
			continue
		}
		if len(src) < 4 || uint64(binary.BigEndian.Uint32(src)) > uint64(len(src)-4) {
			return 0, io.ErrUnexpectedEOF
		}
		end := 4 + int(binary.BigEndian.Uint32(src))
		size, err := snappyBlock(dst[n:], src[4:end])
		if err != nil {
			return 0, err
		}
		n, src = n+size, src[end:]
	}
	return n, nil
}

func snappyBlock(dst, src []byte) (int, error) {
	size, err := snappy.DecodedLen(src)
	if err != nil {
		return 0, err
	}
	if size > len(dst) {
		return 0, errNoRoom
	}
	_, err = snappy.Decode(dst, src)
	return size, err
}

// The lz4 frame format.
const (
	lz4Magic         = 0x184d2204
	lz4VersionBits   = 0xc0
	lz4Version       = 0x40
	lz4Independent   = 0x20
	lz4BlockChecksum = 0x10
	lz4ContentSize   = 0x08
	lz4FrameChecksum = 0x04
	lz4Dictionary    = 0x01
	lz4Stored        = 1 << 31 // in a block's size: not compressed
	lz4HeaderSize    = 7
)

// unLZ4 walks the frames itself, as lz4.Reader copies every block once more
// and keeps up to 8 MiB of buffers for it.
func unLZ4(dst, src []byte) (int, error) {
	n := 0
	for len(src) > 0 {
		size, rest, err := lz4Frame(dst[n:], src)
		if err != nil {
			return 0, err
		}
		n, src = n+size, rest
	}
	return n, nil
}

func lz4Frame(dst, src []byte) (n int, rest []byte, err error) {
	if len(src) < lz4HeaderSize || binary.LittleEndian.Uint32(src) != lz4Magic ||
		src[4]&(lz4VersionBits|lz4Dictionary) != lz4Version {
		return 0, nil, lz4.ErrInvalidFrame
	}
	flags, maxBlock := src[4], 1<<(8+2*(src[5]>>4&7))
	optional := func(flag byte, size int) int {
		if flags&flag == 0 {
			return 0
		}
		return size
	}

	for i := lz4HeaderSize + optional(lz4ContentSize, 8); i+4 <= len(src); {
		word := binary.LittleEndian.Uint32(src[i:])
		size := int(word &^ lz4Stored)
		i += 4
		if word == 0 {
			if i += optional(lz4FrameChecksum, 4); i > len(src) {
				break
			}
			return n, src[i:], nil
		}
		if size > len(src)-i {
			break
		}
		block, room := src[i:i+size], dst[n:min(len(dst), n+maxBlock)]
		i += size + optional(lz4BlockChecksum, 4)

		switch {
		case word&lz4Stored != 0:
			if copy(room, block) < size {
				err = lz4.ErrInvalidSourceShortBuffer
			}
		case flags&lz4Independent != 0:
			size, err = lz4.UncompressBlock(block, room)
		default:
			size, err = lz4.UncompressBlockWithDict(block, room, dst[:n])
		}
		if err != nil && len(room) < maxBlock {
			err = errNoRoom // or corrupt: only more room can tell
		}
		if err != nil {
			return 0, nil, err
		}
		n += size
	}
	return 0, nil, io.ErrUnexpectedEOF
}
