package summary

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/covariance"
)

// These keep a summary on one screen, however large the model and its names.
const (
	mostOutputs = 6  // in a table
	mostListed  = 8  // in a sentence
	longestName = 48 // characters
)

// A Model is what the summaries of all models tell.
type Model struct {
	Target     string             // may be empty
	Columns    int                // of X
	Name       func(j int) string // of a column
	Labels     []string           // of the classes; nil for a regression
	HasOffset  bool
	Threshold  float64
	Discounted int    // rows
	Run        string // how the fit ended; may be empty
}

// Linear returns the summary of a linear model, whose coefficients have a row for each output.
func (m Model) Linear(link string, intercept []float64, coef *mat.Dense, aliased, separated []int) string {
	sizes, used := make([]float64, m.Columns), 0
	for j := range sizes {
		for k := range intercept {
			sizes[j] = max(sizes[j], math.Abs(coef.At(k, j)))
		}
		if sizes[j] != 0 {
			used++
		}
	}
	text := m.heading("Linear", link+" link") + count(m.Columns, "column")
	if used < m.Columns {
		text += fmt.Sprintf(", %d in use", used)
	}
	shown := largest(sizes)
	if len(shown) < used {
		text += fmt.Sprintf("; these %d have the largest coefficients", len(shown))
	}

	var t Table
	outputs := min(len(intercept), mostOutputs)
	if len(intercept) == 1 {
		t.Add("", "Coefficient")
	} else {
		t.Add("", each(m.Labels[:outputs], clip)...)
	}
	if more := len(intercept) - outputs; more > 0 {
		t.Note(fmt.Sprintf(" and %d more", more))
	}
	t.Add("(Intercept)", each(intercept[:outputs], Number)...)
	for _, j := range shown {
		t.Add(clip(m.Name(j)), each(mat.Col(nil, j, coef)[:outputs], Number)...)
	}
	text += "\n" + t.String()
	if len(aliased) > 0 {
		text += "Aliased, and so zero: " + m.names(aliased) + "\n"
	}
	if len(separated) > 0 {
		text += "Separated, and so of no finite size: " + m.names(separated) + "\n"
	}
	return m.end(text)
}

func (m Model) names(columns []int) string {
	return list(len(columns), func(k int) string { return m.Name(columns[k]) })
}

// largest returns every index in order if they are few, and otherwise those of the largest sizes above zero.
func largest(sizes []float64) (top []int) {
	for j, size := range sizes {
		k := len(top)
		if len(sizes) > MostRows {
			for k > 0 && size > sizes[top[k-1]] {
				k--
			}
			if size == 0 || k == MostRows {
				continue
			}
		}
		top = slices.Insert(top[:min(len(top), MostRows-1)], k, j)
	}
	return top
}

// Network returns the summary of a net, given each layer's weights.
func (m Model) Network(embeddings, weights []*mat.Dense, activation string) string {
	if len(weights) == 0 || slices.Contains(weights, nil) || slices.Contains(embeddings, nil) {
		return "Network with no layers"
	}
	var units []int
	parameters := 0
	for _, w := range weights {
		in, out := w.Dims()
		units, parameters = append(units, out), parameters+(in+1)*out
	}
	hidden := len(units) - 1
	layers := count(units[hidden], "output")
	if hidden > 0 {
		sizes := list(hidden, func(l int) string { return strconv.Itoa(units[l]) })
		layers = fmt.Sprintf("%s of %s %s units, and %s", count(hidden, "hidden layer"), sizes, activation, layers)
	}
	for _, e := range embeddings {
		features, inputs := e.Dims()
		parameters += features * inputs
	}
	if len(embeddings) > 0 {
		layers = count(len(embeddings), "embedding") + ", " + layers
	}
	return m.end(m.heading("Network") +
		fmt.Sprintf("%s: %s\n%s: %s\n", count(m.Columns, "column"), list(m.Columns, m.Name), count(parameters, "parameter"), layers))
}

// A Field is what a summary tells of a Gaussian field.
type Field struct {
	Sites         int
	Sphere        bool
	Beta          []float64
	Nugget        float64
	Terms         []covariance.Function
	Further       []float64          // the first term's ranges along the last coordinates
	StdErr        map[string]float64 // by the names of sgd.GeostatModel's fields
	LogLikelihood float64            // zero if unknown
}

// Field returns the summary of a Gaussian field.
func (m Model) Field(f Field) string {
	text := "Gaussian field" + m.of() + ", with " + count(f.Sites, "site")
	if f.Sphere {
		text += " on the sphere; ranges are in kilometres"
	}
	var t Table
	t.Add("", "Value", "Std. Error")
	add := func(name, key string, value float64) {
		if stdErr, ok := f.StdErr[key]; ok {
			t.Add(name, Number(value), Number(stdErr))
		} else {
			t.Add(name, Number(value))
		}
	}
	for j, beta := range f.Beta[:min(len(f.Beta), MostRows)] {
		name := "(Intercept)"
		if j > 0 {
			name = clip(m.Name(j - 1))
		}
		key := fmt.Sprintf("Beta[%d]", j)
		add(key+" "+name, key, beta)
	}
	if more := len(f.Beta) - MostRows; more > 0 {
		t.Add(fmt.Sprintf("and %d more", more))
	}
	for i, term := range f.Terms {
		prefix := ""
		if i > 0 {
			prefix = fmt.Sprintf("Nested[%d].", i-1)
		}
		parameter := func(name string, value float64) { add(prefix+name, prefix+name, value) }
		parameter("Variance", term.Variance)
		parameter("Range", term.Range)
		for a := 0; a < len(f.Further) && i == 0; a++ {
			parameter(fmt.Sprintf("Ranges[%d]", a+1), f.Further[a])
		}
		if term.Shape == covariance.MaternShape {
			parameter("Smoothness", term.Smoothness)
		} else {
			t.Add(prefix+"Shape", term.Shape.String())
		}
		if term.Ratio != 1 {
			parameter("Ratio", term.Ratio)
			parameter("Angle", term.Angle)
		}
	}
	add("Nugget", "Nugget", f.Nugget)
	text += "\n" + t.String()
	if f.LogLikelihood != 0 {
		text += fmt.Sprintf("Log-likelihood: %.7g\n", f.LogLikelihood)
	}
	return m.end(text)
}

// heading returns the lines that say what the model predicts.
func (m Model) heading(family string, facts ...string) string {
	kind, classes := " regression", ""
	if m.Labels != nil {
		kind, classes = " classifier", "Classes: "+list(len(m.Labels), func(k int) string { return m.Labels[k] })+"\n"
	}
	if m.HasOffset {
		facts = append(facts, "with an offset")
	}
	if m.Threshold != 0 {
		facts = append(facts, "threshold "+Number(m.Threshold))
	}
	return strings.Join(slices.Insert(facts, 0, family+kind+m.of()), ", ") + "\n" + classes
}

func (m Model) of() string {
	if m.Target == "" {
		return ""
	}
	return " of " + clip(m.Target)
}

func (m Model) end(text string) string {
	if m.Discounted > 0 {
		text += "Discounted as wild: " + count(m.Discounted, "row") + "\n"
	}
	return strings.TrimSuffix(text+m.Run, "\n")
}

// list returns the first few of n names.
func list(n int, name func(k int) string) string {
	var names []string
	for k := range min(n, mostListed) {
		names = append(names, clip(name(k)))
	}
	if n > mostListed {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), n-mostListed)
	}
	return strings.Join(names, ", ")
}

// clip makes a name printable, and cuts the middle out of a long one, whose end may be its level.
func clip(name string) string {
	r := []rune(Printable(name))
	if len(r) > longestName {
		r = slices.Replace(r, longestName/2, len(r)-longestName/2+1, '…')
	}
	return string(r)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

func each[T any](values []T, format func(T) string) (cells []string) {
	for _, v := range values {
		cells = append(cells, format(v))
	}
	return cells
}
