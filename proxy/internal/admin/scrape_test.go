package admin

import (
	"context"
	"errors"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/proxy/internal/metrics"
)

type failingWriter struct {
	http.ResponseWriter
	err error
}

func (w failingWriter) Write([]byte) (int, error) { return 0, w.err }

func TestScraperThatHangsUpIsNotLogged(t *testing.T) {
	registry := metrics.NewRegistry("group", "topic", func() status.Member { return status.Member{} })
	for err, logged := range map[error]bool{context.Canceled: false, http.ErrHandlerTimeout: false, errors.New("other"): true} {
		var lines strings.Builder
		opts := promhttp.HandlerOpts{ErrorLog: scrapeLog{log.New(&lines, "", 0)}, ErrorHandling: promhttp.ContinueOnError}
		request := httptest.NewRequest(http.MethodGet, "/metrics", nil)
		promhttp.HandlerFor(registry, opts).ServeHTTP(failingWriter{httptest.NewRecorder(), err}, request)
		if lines.Len() > 0 != logged {
			t.Errorf("%v: the log has %q", err, &lines)
		}
	}
}
