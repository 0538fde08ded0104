// Command empty serves a fasthttp handler that does nothing, on the unix socket
// that its argument names.
package main

import (
	"fmt"
	"net"
	"os"

	"github.com/valyala/fasthttp"

	"github.com/keyfan/keyfan/test/bench/peers/peer"
)

func main() {
	listener := peer.Must(net.Listen("unix", os.Args[1]))
	fmt.Println("ready")
	server := fasthttp.Server{Handler: func(*fasthttp.RequestCtx) {}, NoDefaultServerHeader: true, NoDefaultDate: true}
	peer.Check(server.Serve(listener))
}
