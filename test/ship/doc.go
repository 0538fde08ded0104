// Package ship tests what is shipped around the binary: the chart, the
// examples, the image and the release archives. The tests need other programs,
// so they stand behind the build tags tools and release.
package ship
