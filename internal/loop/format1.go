package loop

import (
	"maps"
	"slices"
	"strings"
)

// format1Names says what the entries of format 1 are called now, by their prefixes.
var format1Names = strings.NewReplacer(
	"method/own/averager/", "averager/", "method/averager/", "averager/",
	"method/own/engine/", "private/engine/", "method/", "private/",
)

// fromFormat1 returns the entries of a checkpoint of format 1 as they are in this one.
func (s *Supervisor) fromFormat1(old map[string][]byte, original Builder) (map[string][]byte, error) {
	saved := map[string][]byte{}
	for name, data := range old {
		saved[format1Names.Replace(name)] = data
	}
	step := stepOf(saved)
	if step == 0 {
		return saved, nil
	}
	reader, err := original(step, Iterates{Theta: s.Start, Average: s.Average})
	if err != nil {
		return nil, err
	}
	found := decodeSome(saved, State{"private": reader.State(), "averager": s.Averager})
	holdsTheta := func(name string) bool { return strings.HasSuffix(name, "/theta") || strings.HasSuffix(name, "/z") }
	if !slices.ContainsFunc(found, holdsTheta) {
		return nil, NotThisRun("used another method")
	}
	if err := reader.Read(s.Final, s.Average); err != nil {
		return nil, err
	}
	essential, err := Encode(s.essential())
	if err != nil {
		return nil, err
	}
	maps.Copy(saved, essential)
	return saved, nil
}

// format1Identity is savedIdentity for format 1. That had only probes, with each
// count as two digits in base 4096, and a few bits of the seed's hash.
func (id Identity) format1Identity(saved map[string][]byte, seed uint64) Identity {
	was := NewIdentity()
	for name := range id.Probes {
		if probe, ok := floatsOf(saved, "identity/"+name); ok {
			was.Probes[name] = probe
		}
	}
	read := func(name string, least int) []float64 {
		values, _ := floatsOf(saved, "identity/"+name)
		return append(values, make([]float64, max(least-len(values), 0))...)
	}
	count := func(digits []float64) int { return int(digits[0])<<12 | int(digits[1]) }

	batch := read("batch size", 2)
	was.Fact("batch size", int(batch[0]), int(batch[1]))
	hash := Hash(seed)
	seedBits := []float64{float64(hash & 0xfff), float64(hash >> 52), float64(seed & 0xfff)}
	if _, isStream := saved["position"]; isStream {
		was.Fact("kind", "stream")
		seedBits = []float64{float64(hash >> 52), float64(hash >> 40 & 0xfff)}
		model := read("stream's model", 2+len(id.Probes["model"])) // the columns, the classes and the model's probe
		end := len(model) - len(id.Probes["model"])
		was.Fact("number of columns", count(model))
		was.Fact("model's classes", model[2:end])
		was.Probes["model"] = model[end:]
	} else {
		rows := read("number of rows", 3)
		was.Fact("kind", "run")
		was.Fact("number of rows", count(rows), int(rows[2]))
		was.Fact("number of parameters", count(read("number of parameters", 2)))
		was.Fact("sampling", int(read("sampling", 1)[0]))
	}
	if !slices.Equal(read("seed", 0), seedBits) {
		was.Fact("seed", "another")
	}
	if _, planned := id.Facts["planned budget"]; planned { // format 1 took a plan for the user's choice
		delete(was.Facts, "batch size")
		delete(was.Probes, "schedule")
	}
	return was
}
