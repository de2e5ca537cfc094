// Scheduler is a small service that runs a job on a schedule, on one of its
// replicas at a time. Start several:
//
//	go run ./examples/scheduler -servers localhost:2181 -listen 127.0.0.1:8081
//	go run ./examples/scheduler -servers localhost:2181 -listen 127.0.0.1:8082
//
// Each serves /readyz, /healthz, and its session's statistics at /debug/vars. On SIGTERM
// or an interrupt the leader stops its job, and only then does the next start.
// examples/deploy has a Kubernetes manifest for it.
package main

import (
	"context"
	"errors"
	"expvar"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure-go/tenure"
)

// patience bounds a wait for ZooKeeper or for a request's header.
const patience = 30 * time.Second

func main() {
	servers := flag.String("servers", "localhost:2181", "ZooKeeper's connect string")
	listen := flag.String("listen", "127.0.0.1:8080", "the address for /readyz, /healthz and /debug/vars")
	every := flag.Duration("every", 5*time.Second, "the time between runs of the job")
	sessionFile := flag.String("session-file", "", "a file by which a restart after a crash frees the lead at once")
	flag.Parse()
	if err := run(*servers, *listen, *sessionFile, *every); err != nil {
		fmt.Fprintln(os.Stderr, "scheduler:", err)
		os.Exit(1)
	}
}

func run(servers, listen, sessionFile string, every time.Duration) error {
	if every <= 0 {
		return fmt.Errorf("-every is %v; it must be positive", every)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	log := slog.New(slog.NewTextHandler(os.Stdout, nil))

	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	log.Info("listening", "addr", listener.Addr())

	opts := []tenure.Option{tenure.WithLogger(log)}
	if sessionFile != "" {
		opts = append(opts, tenure.WithSessionFile(sessionFile))
	}
	connecting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s, err := tenure.Connect(connecting, servers, opts...)
	if err != nil {
		return err
	}
	defer s.Close()

	web := &http.Server{Handler: routes(s), ReadHeaderTimeout: patience}
	g, running := errgroup.WithContext(ctx)
	context.AfterFunc(running, func() { _ = web.Close() })
	g.Go(func() error { return web.Serve(listener) })
	g.Go(func() error {
		// Run keeps our place until schedule has returned. That is the handover.
		return s.Election("/scheduler/leader").Run(running, func(ctx context.Context) error {
			return schedule(ctx, log, every)
		})
	})
	err = g.Wait()
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, http.ErrServerClosed)) {
		return nil
	}
	return err
}

// schedule is one term of leadership.
func schedule(ctx context.Context, log *slog.Logger, every time.Duration) error {
	term, _ := tenure.HoldFrom(ctx)
	log.Info("leading", "token", term.Token())
	defer log.Info("stepping down")
	for tick := time.Tick(every); ; {
		// Err reads the clock, so it is right even just after a pause of the process.
		if err := term.Err(); err != nil {
			return err
		}
		log.Info("running the job", "token", term.Token()) // a real job gives the token to its store
		select {
		case <-tick:
		case <-ctx.Done():
		}
	}
}

func routes(s *tenure.Session) http.Handler {
	expvar.Publish("tenure", expvar.Func(func() any { return s.Stats() }))
	mux := http.NewServeMux()
	mux.Handle("GET /debug/vars", expvar.Handler())
	// This fails only if the job runs on after its term, which nothing but a restart can cure.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if err := s.CheckHealth(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	// A standby is ready too, or a rolling update would wait for it for ever.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		switch stats := s.Stats(); {
		case !stats.Connected:
			http.Error(w, "not connected to ZooKeeper", http.StatusServiceUnavailable)
		case stats.Holds > 0:
			fmt.Fprintln(w, "leader")
		default:
			fmt.Fprintln(w, "standby")
		}
	})
	return mux
}
