// Serve loads a saved linear model or network, and answers predictions over HTTP
// on this machine only. The default model tells benign tumours from malignant:
//
//	curl -d '{"mean_radius": 15, "mean_texture": 21, "mean_smoothness": 0.1}' http://127.0.0.1:8080/predict
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/dataset/sample"
	"github.com/sgd/sgd/store"
)

type predictor interface {
	PredictRaw(row map[string]string) (sgd.Prediction, error)
}

func main() {
	path := flag.String("model", "", "a file written by store.Save (default: a model fitted to a sample of tumours)")
	port := flag.Int("port", 8080, "the port on 127.0.0.1; 0 takes any free one")
	flag.Parse()
	if err := serve(*path, *port); err != nil {
		log.Fatal(err)
	}
}

func serve(path string, port int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	model, err := load(ctx, path)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return err
	}
	fmt.Printf("POST a JSON object to http://%s/predict\n", listener.Addr())

	mux := http.NewServeMux()
	mux.HandleFunc("POST /predict", func(w http.ResponseWriter, r *http.Request) {
		answer, err := predict(model, json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, "%s\n", answer)
	})
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.Background()) // lets requests in progress finish
	}
}

// load returns the saved model, or else fits one to the sample.
func load(ctx context.Context, path string) (predictor, error) {
	if path != "" {
		return store.Load[predictor](path)
	}
	data, err := sample.BreastCancer(&dataset.Options{Columns: []string{"mean_radius", "mean_texture", "mean_smoothness"}})
	if err != nil {
		return nil, err
	}
	return sgd.Logistic{L2: 1e-6}.Fit(ctx, data, nil)
}

// predict answers an object of strings, numbers and booleans. A null is a missing value.
func predict(model predictor, request *json.Decoder) ([]byte, error) {
	var values map[string]any
	request.UseNumber()
	if err := request.Decode(&values); err != nil {
		return nil, fmt.Errorf("the request must be one JSON object: %w", err)
	} else if request.More() {
		return nil, errors.New("the request must be one JSON object, with nothing after it")
	}
	row := map[string]string{}
	for name, value := range values {
		switch value.(type) {
		case nil:
			row[name] = ""
		case string, json.Number, bool:
			row[name] = fmt.Sprint(value)
		default:
			return nil, fmt.Errorf("the value of %q must be a string, a number, a boolean or null", name)
		}
	}
	prediction, err := model.PredictRaw(row)
	if err != nil {
		return nil, err
	}
	return json.Marshal(prediction)
}
