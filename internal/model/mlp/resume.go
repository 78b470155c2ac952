package mlp

import (
	"maps"

	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/loop"
)

// mark is the entry that tells a checkpoint of a net that is not Plain. None of v0.1.0 has it.
const mark = "network/clipped"

// marked adds the mark to what it saves.
type marked struct{ loop.Checkpointer }

func (m marked) Save(rank int, state map[string][]byte) error {
	state = maps.Clone(state)
	state[mark] = []byte{1}
	return m.Checkpointer.Save(rank, state)
}

// Marked returns the checkpointer for the net's run. Either may be nil.
func (n *Net) Marked(c loop.Checkpointer) loop.Checkpointer {
	if c == nil || n.Plain() {
		return c
	}
	return marked{c}
}

// SavedPlain reports whether the run has a checkpoint, on any rank, and its net was Plain.
// A checkpoint that cannot be loaded is left for the run to report.
func SavedPlain(c loop.Checkpointer, group *cluster.Group) (plain bool, err error) {
	if c != nil {
		saved, _ := c.Load(group.Rank())
		plain = len(saved) > 0 && saved[mark] == nil
	}
	err = group.Any(&plain)
	return plain, err
}
