// Package admin serves the read-only admin port: probes, metrics, the group's
// status and the status page. It has no authentication, so it shows no payload,
// and no key unless told to.
package admin

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/internal/text"
	"github.com/keyfan/keyfan/proxy/internal/api"
	"github.com/keyfan/keyfan/proxy/internal/metrics"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// Config says where to listen and what to show.
type Config struct {
	Address      string
	ExposeKeys   bool   // show keys, patterns and workers' reasons
	Group, Topic string // for the info metric
	Sidecar      work.Sidecar
	Log          *slog.Logger
}

// Server is a running admin port.
type Server struct {
	http    *http.Server
	addr    net.Addr
	end     context.CancelFunc
	serving sync.WaitGroup
}

//go:embed page
var page embed.FS

// policy lets the page load its own files and data and nothing else, and makes
// the browser refuse any string that is assigned as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Listen binds the address and serves until Close. /healthz says that the
// worker API listens, so call it after api.Listen.
func Listen(cfg Config) (*Server, error) {
	if cfg.Log == nil {
		cfg.Log = slog.New(slog.DiscardHandler)
	}
	files, err := fs.Sub(page, "page")
	if err != nil {
		return nil, err
	}
	ln, err := net.Listen("tcp", cfg.Address)
	if err != nil {
		return nil, fmt.Errorf("--admin %s: %w; choose another address, or off", cfg.Address, err)
	}
	ctx, end := context.WithCancel(context.Background())
	errorLog := slog.NewLogLogger(cfg.Log.Handler(), slog.LevelWarn)
	group := &groupView{ctx: ctx, sidecar: cfg.Sidecar, exposeKeys: cfg.ExposeKeys}
	guard := func(h http.Handler) http.Handler { return h }
	if cfg.ExposeKeys && ln.Addr().(*net.TCPAddr).IP.IsLoopback() {
		guard = directOnly
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) { ready(w, cfg.Sidecar.Self()) })
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics.NewRegistry(cfg.Group, cfg.Topic, cfg.Sidecar.Self), promhttp.HandlerOpts{
		ErrorLog:            scrapeLog{errorLog},
		ErrorHandling:       promhttp.ContinueOnError,
		DisableCompression:  true, // a scrape is a few kilobytes; a compressor takes a megabyte
		MaxRequestsInFlight: 8,
	}))
	mux.Handle("GET /v1/status", guard(&snapshot{take: group.status}))
	mux.Handle("GET /v1/keys", guard(&snapshot{take: group.keys}))
	mux.Handle("GET /", http.FileServerFS(files))

	s := &Server{addr: ln.Addr(), end: end, http: &http.Server{
		Handler:           secure(http.TimeoutHandler(mux, 2*askTime, "the sidecar did not answer in time\n")),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       10 * time.Second,
		WriteTimeout:      30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10, // browsers send the cookies of everything on localhost
		ErrorLog:          errorLog,
	}}
	s.serving.Go(func() {
		if err := s.http.Serve(ln); !errors.Is(err, http.ErrServerClosed) {
			cfg.Log.Error("the admin port stopped", "error", err)
		}
	})
	return s, nil
}

// Addr is the bound address.
func (s *Server) Addr() net.Addr { return s.addr }

// Close ends every connection at once. The port changes nothing, so no request
// is worth a part of the time that a stopping sidecar has left.
func (s *Server) Close(context.Context) error {
	s.end()
	defer s.serving.Wait()
	return s.http.Close()
}

func ready(w http.ResponseWriter, self status.Member) {
	if self.InGroup() {
		_, _ = fmt.Fprintln(w, "ok")
		return
	}
	message := "not in the group: " + self.State
	for _, problem := range self.Problems {
		message += "\n" + text.Safe(problem)
	}
	http.Error(w, message, http.StatusServiceUnavailable)
}

func secure(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// directOnly keeps keys from a web site that points its own name at loopback.
func directOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !api.DirectHost(r.Host) {
			http.Error(w, "with --expose-keys on loopback, Host must be localhost or an IP address", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// scrapeLog leaves out the error that every metric gets once a scraper has hung up.
type scrapeLog struct{ promhttp.Logger }

func (l scrapeLog) Println(v ...any) {
	for _, part := range v {
		if err, ok := part.(error); ok && (errors.Is(err, context.Canceled) || errors.Is(err, http.ErrHandlerTimeout)) {
			return
		}
	}
	l.Logger.Println(v...)
}
