package mlp

import (
	"context"
	"fmt"
	"slices"

	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/data/class"
	"github.com/sgd/sgd/internal/data/input"
)

// A Design is what a user asks of a new net, and what is known of its columns.
type Design struct {
	Hidden   []int // nil leaves them to the kind of data
	Classify bool
	Plain    bool // the columns are only scaled
	Embed    bool // they are embedded, whatever their kind
	Streamed bool // its rows are yet to come

	Categories map[int]int // the number of indicators that start at a column
	Text       bool        // some columns count words
}

const (
	// maxParameters is far more than a CPU can train, and keeps a mistyped size from exhausting memory.
	maxParameters = 1 << 28
	// clip is the most scales that a value may lie from its center. Hardly any tame value does.
	clip = 10
)

// Design gives the problem its rows, and a new net for them. Its Net must have the activation.
func (p *Problem) Design(ctx context.Context, data input.Data, d Design, group *cluster.Group) error {
	err := p.load(&data, group)
	outputs := p.y.Cols
	if err == nil && d.Classify {
		p.Classes, err = data.PoolClasses(group)
		outputs = len(p.Classes)
	} else if err == nil {
		err = data.CheckNumeric()
	}
	if err == nil {
		err = d.share(group)
	}
	if err != nil {
		return err
	}
	if !d.Plain {
		p.Clip = clip
	}
	s, err := p.measure(ctx, group)
	if err != nil {
		return err
	}
	embeds, err := p.embeds(d, s, group)
	if err != nil {
		return err
	}
	inputs, hidden := p.x.Cols, []int{128}
	switch {
	case d.Plain || d.Streamed:
	case embeds:
		inputs = p.chooseEmbeddings(s, d.Categories, outputs)
		if p.repaysDepth() {
			hidden = []int{64, 64}
		}
	case s.isSparse() && p.varies():
		inputs = p.dropUnusedColumns()
	}
	if d.Hidden != nil {
		hidden = d.Hidden
	}
	p.Sizes = slices.Concat([]int{inputs}, hidden, []int{outputs})
	if d.Classify && !d.Plain && !d.Streamed {
		if err := p.measurePrior(group); err != nil {
			return err
		}
	}
	return p.checkSize()
}

// repaysDepth reports whether the rows are enough for a second layer. With fewer,
// little lies between the decay that overfits and that which learns nothing.
func (p *Problem) repaysDepth() bool {
	const leastRows, surelyEnough = 1000, 100_000 // so many are not searched for copies
	if p.total < leastRows || p.total > surelyEnough || p.sharded {
		return p.total >= leastRows
	}
	groups, _ := p.distinctRows()
	return len(groups) >= leastRows
}

// share tells every rank what any knows of the columns, as an empty shard may have no schema.
func (d *Design) share(group *cluster.Group) error {
	var own []float64
	for column, levels := range d.Categories {
		own = append(own, float64(column), float64(levels))
	}
	all, err := group.Gather(own)
	if err != nil {
		return err
	}
	d.Categories = map[int]int{}
	for category := range slices.Chunk(slices.Concat(all...), 2) {
		d.Categories[int(category[0])] = int(category[1])
	}
	return group.Any(&d.Text)
}

func (p *Problem) checkSize() error {
	parameters := 0.0
	for l, units := range p.Sizes[1:] {
		parameters += float64(p.Sizes[l]) * float64(units)
	}
	if parameters > maxParameters {
		return fmt.Errorf("sgd: layers of %v units have %.3g weights, but the limit is %d", p.Sizes, parameters, maxParameters)
	}
	return nil
}

// embeds reports whether the rows are those of a table, whose numbers and categories repay embeddings.
func (p *Problem) embeds(d Design, s *survey, group *cluster.Group) (bool, error) {
	const mostColumns = 1 << 15 // each step moves every column's weights
	switch linear := d.Hidden != nil && len(d.Hidden) == 0; {
	case d.Plain || d.Streamed || !p.varies():
		return false, nil
	case d.Embed:
		return true, nil
	case linear || d.Text || len(s.columns) > mostColumns:
		return false, nil
	case len(d.Categories) > 0:
		return true, nil
	case s.isWords():
		return false, nil
	}
	image, err := p.isImage(s, group)
	return !image, err
}

func (p *Problem) varies() bool {
	return slices.ContainsFunc(p.power, func(power float64) bool { return power > 0 })
}

// chooseEmbeddings gives one to each category and each number that varies, and returns their total width.
func (p *Problem) chooseEmbeddings(s *survey, categories map[int]int, outputs int) (width int) {
	const (
		mostWidth  = 4 * quad
		levelScale = 4 // a level has a row of its own, and so more room to overfit than a number
	)
	for j := 0; j < p.x.Cols; {
		e := Embedding{Column: j, Rows: categories[j], Width: quad}
		switch {
		case e.Rows > 1:
			e.Width = min(roundUp(min(outputs, e.Rows), quad), mostWidth)
			for k := j; k < j+e.Rows; k++ {
				p.Center[k], p.Scale[k] = 0, levelScale
			}
		case p.power[j] > 0:
			e.Knots = p.placeKnots(j, s.columns[j])
			e.Rows = len(e.Knots)
		default:
			j++
			continue
		}
		p.Embeddings = append(p.Embeddings, e)
		width += e.Width
		j += e.columns()
	}
	return width
}

// placeKnots centres column j at its median, and returns its knots.
func (p *Problem) placeKnots(j int, d distribution) []float64 {
	if d == nil {
		return []float64{p.Center[j] - clip*p.Scale[j], p.Center[j] + clip*p.Scale[j]}
	}
	p.Center[j] = d[d.quantile(0.5)].value
	return d.knots()
}

// dropUnusedColumns leaves the first layer only the columns that vary, and returns their number.
func (p *Problem) dropUnusedColumns() int {
	for j, power := range p.power {
		if power > 0 {
			p.Used = append(p.Used, j)
		}
	}
	return len(p.Used)
}

// Adopt gives rows to a problem that has the net of a warm start. It returns theta with zero weights
// for the columns that the net has not met before, which for a stream may be any.
func (p *Problem) Adopt(data input.Data, theta []float64, streamed bool, group *cluster.Group) ([]float64, error) {
	if err := p.load(&data, group); err != nil {
		return nil, err
	}
	if data.X.Cols != len(p.Scale) {
		return nil, fmt.Errorf("sgd: Data.X has %d columns, but Network.WarmStart has %d", data.X.Cols, len(p.Scale))
	}
	if p.Classes == nil && p.y.Cols != p.outputs() {
		return nil, fmt.Errorf("sgd: the data have %d responses, but Network.WarmStart has %d", p.y.Cols, p.outputs())
	}
	if p.Classes != nil {
		if i := class.FirstUnknown(p.Classes, data.Y); i >= 0 {
			return nil, fmt.Errorf("sgd: row %d has the label %v, which is not a class of Network.WarmStart", i, data.Y[i])
		}
	} else if err := data.CheckNumeric(); err != nil {
		return nil, err
	}
	if err := data.X.CheckFinite("Data.X"); err != nil {
		return nil, err
	}
	tame, err := p.findWildRows(group)
	if err != nil {
		return nil, err
	}
	if err := p.measureSlopes(tame, group); err != nil || p.Used == nil {
		return theta, err
	}
	return p.addColumns(theta, streamed, group)
}

// addColumns gives the first layer the columns that the rows use, or else all.
func (p *Problem) addColumns(theta []float64, all bool, group *cluster.Group) ([]float64, error) {
	wanted := make([]float64, p.x.Cols)
	for i := range p.x.Rows {
		for j := range p.x.NonZeros(i) {
			wanted[j] = 1
		}
	}
	if err := group.Sum(wanted); err != nil {
		return nil, err
	}
	var grown []float64
	known, units := p.Used, p.Sizes[1]
	p.Used = nil
	for j := range wanted {
		if len(known) > 0 && known[0] == j {
			grown, theta, known = append(grown, theta[:units]...), theta[units:], known[1:]
		} else if all || wanted[j] > 0 {
			grown = append(grown, make([]float64, units)...)
		} else {
			continue
		}
		p.Used = append(p.Used, j)
	}
	p.Sizes[0] = len(p.Used)
	return append(grown, theta...), p.checkSize()
}

func (p *Problem) load(data *input.Data, group *cluster.Group) error {
	total, weight, err := data.Pool(group)
	p.total, p.weightScale, p.sharded = total, float64(total)/weight, group != nil
	p.x, p.y, p.weights, p.offsets = data.X, column(data.Y), data.Weights, data.Offset
	if err != nil {
		return err
	}
	return p.loadResponses(data, group)
}
