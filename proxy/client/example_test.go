package client_test

import (
	"context"
	"encoding/json"
	"log"
	"os/signal"
	"syscall"

	"github.com/keyfan/keyfan/proxy/client"
)

func ExampleClient_Work() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	sidecar, err := client.New(client.Config{})
	if err != nil {
		log.Fatal(err)
	}
	err = sidecar.Work(ctx, client.WorkOptions{Stream: "cleanup", Parallel: 4}, func(_ context.Context, task client.Task) error {
		var job struct{ Pool string }
		if json.Unmarshal(task.Value, &job) != nil {
			return client.Failure{Reason: "the value is not JSON", Dead: true}
		}
		log.Printf("cleaning %q, attempt %d", job.Pool, task.Attempt)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}
