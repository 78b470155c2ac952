// Online is a spam filter that learns as messages come. Halfway through, the
// spammers change their words. A constant step follows them, and so does an
// exponential average; the η-weighted average of the same steps stays stale.
//
//	go run ./examples/online
//	go run ./examples/online -file messages.tsv
//
// Each line of the file is "spam" or "ham", a tab, and the text, as in the SMS
// Spam Collection. Without one, the messages are simulated.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/score"
)

type message struct {
	spam bool
	text string
}

// The schema hashes words into columns, so new words need no new model.
var schema = &sgd.Schema{
	Columns: []sgd.Column{{Name: "text", Kind: sgd.Text, Buckets: 1 << 16}},
	Labels:  []string{"ham", "spam"},
}

func main() {
	file := flag.String("file", "", "a file of labelled messages")
	flag.Parse()
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	messages, err := load(*file)
	if err == nil {
		err = filter(ctx, messages)
	}
	if err != nil && ctx.Err() == nil {
		log.Fatal(err)
	}
}

func filter(ctx context.Context, messages []message) error {
	var streams []*sgd.Stream[sgd.Data, *sgd.LinearModel]
	for _, averaging := range []sgd.Averaging{sgd.ExponentialAverage{Decay: 0.995}, sgd.WeightedAverage{}} {
		stream, err := sgd.Logistic{L2: 1e-5}.Stream(sgd.Layout{Schema: schema}, sgd.Constant(1), &sgd.Settings{Averaging: averaging})
		if err != nil {
			return err
		}
		streams = append(streams, stream)
	}

	fmt.Println("Errors on the next messages, before they are learned:")
	fmt.Println("learned  exponential  η-weighted")
	for arrived := range slices.Chunk(messages, max(len(messages)/16, 1)) {
		chunk, err := encode(arrived)
		if err != nil {
			return err
		}
		fmt.Printf("%7d", streams[0].Rows())
		for _, stream := range streams {
			predicted, err := stream.Average().Predict(chunk.X)
			if err != nil {
				return err
			}
			fmt.Printf("%11.1f%%", 100*(1-score.Accuracy(chunk.Y, predicted)))
			if err := stream.Feed(ctx, chunk); err != nil {
				return err
			}
		}
		fmt.Println()
	}
	return nil
}

func encode(messages []message) (sgd.Data, error) {
	rows, y := make([]map[string]string, len(messages)), make([]float64, len(messages))
	for i, m := range messages {
		if rows[i] = map[string]string{"text": m.text}; m.spam {
			y[i] = 1
		}
	}
	x, err := schema.Encode(rows...)
	return sgd.Data{X: x, Y: y}, err
}

func load(file string) (messages []message, err error) {
	if file == "" {
		return simulate(), nil
	}
	text, err := os.ReadFile(file)
	for line := range strings.Lines(string(text)) {
		label, body, found := strings.Cut(line, "\t")
		if !found && strings.TrimSpace(line) != "" {
			return nil, fmt.Errorf("%s: no tab in the line %q", file, line)
		} else if found {
			messages = append(messages, message{strings.HasSuffix(strings.ToLower(strings.TrimSpace(label)), "spam"), body})
		}
	}
	return messages, err
}

// simulate mixes words that anyone uses with those of a topic. Halfway through,
// spam takes up a topic that was innocent.
func simulate() (messages []message) {
	const n, topics, wordsEach = 16_000, 6, 60
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range n {
		topic := rng.IntN(topics)
		m := message{spam: topic == 2*i/n}
		for range 6 {
			m.text += fmt.Sprintf("common%d topic%dword%d ", rng.IntN(1000), topic, rng.IntN(wordsEach))
		}
		messages = append(messages, m)
	}
	return messages
}
