// Spam trains a support vector machine on hashed words, scores it on messages that
// it has not seen, and then labels any that are given as arguments.
//
//	go run ./examples/spam "claim your free prize now"
//	go run ./examples/spam -data SMSSpamCollection
//
// Each line of the file is a label, a tab and the text, as in the SMS Spam
// Collection. Without one, the messages are simulated.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/score"
)

var (
	path = flag.String("data", "", "a file of labelled messages")
	skip = flag.Int("skip", 0, "lines to pass over at the top of the file")
	l2   = flag.Float64("l2", 1e-4, "the L2 penalty")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	data, err := read()
	if err != nil {
		return err
	}
	train, test, err := dataset.Split(data, 0.2, 0)
	if err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	model, err := sgd.SVM{L2: *l2}.Fit(ctx, train, nil)
	if errors.Is(err, context.Canceled) && model != nil {
		fmt.Println("interrupted; this is the model so far")
	} else if err != nil {
		return err
	}

	predicted, err := model.Predict(test.X)
	if err != nil {
		return err
	}
	fmt.Printf("trained on %d messages in %v, to a duality gap of %.1g\n", len(train.Y), model.Result.Elapsed.Round(time.Millisecond), model.Result.Gap)
	fmt.Printf("test error: %.2f%% of %d messages\n\n", 100*(1-score.Accuracy(test.Y, predicted)), len(test.Y))
	fmt.Println(score.NewConfusion(test.Y, predicted, data.Schema.Label))

	for _, text := range flag.Args() {
		prediction, err := model.PredictRaw(map[string]string{data.Schema.Columns[0].Name: text})
		if err != nil {
			return err
		}
		fmt.Printf("%s: %q\n", prediction.Label, text)
	}
	return nil
}

func read() (sgd.Data, error) {
	options := &dataset.Options{Target: "1", Text: []string{"2"}, Separator: '\t', Header: dataset.NoHeader, SkipLines: *skip}
	if *path != "" {
		return dataset.Open(*path, options)
	}
	return dataset.Read(strings.NewReader(simulate(5000)), options)
}

// simulate returns messages in which each label favours some words, but may use any.
func simulate(messages int) string {
	words := strings.Fields(`free prize claim winner cash urgent offer reply call text now your
		the to you a is for today see me later home lunch sorry love meeting tonight`)
	random := rand.New(rand.NewPCG(1, 2))
	var text strings.Builder
	for range messages {
		label, favoured := "ham", words[10:]
		if random.IntN(7) == 0 {
			label, favoured = "spam", words[:16]
		}
		text.WriteString(label + "\t")
		for range 5 + random.IntN(10) {
			from := [][]string{words, favoured, favoured, favoured}[random.IntN(4)]
			text.WriteString(from[random.IntN(len(from))] + " ")
		}
		text.WriteString("\n")
	}
	return text.String()
}
