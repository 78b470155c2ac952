// Figures draws four classic experiments in stochastic gradient descent.
//
//	go run ./examples/figures -dir figures -format svg
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/sgd/sgd/chart"
)

func main() {
	dir := flag.String("dir", "figures", "the folder to write to")
	format := flag.String("format", "png", "png or svg")
	flag.Parse()
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	if err := os.MkdirAll(*dir, 0o777); err != nil {
		log.Fatal(err)
	}
	for _, figure := range []struct {
		name string
		run  func(context.Context) (chart.Chart, error)
	}{{"batches", batches}, {"net", net}, {"bound", bound}, {"subsets", subsets}} {
		path := filepath.Join(*dir, figure.name+"."+*format)
		c, err := figure.run(ctx)
		if errors.Is(err, context.Canceled) {
			return // the finished figures are saved
		}
		if err == nil {
			err = chart.Save(path, c)
		}
		if err != nil {
			log.Fatalf("%s: %v", path, err)
		}
		fmt.Println(path)
	}
}
