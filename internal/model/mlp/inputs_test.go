package mlp_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
	"github.com/sgd/sgd/score"
	"github.com/sgd/sgd/sparse"
	"github.com/sgd/sgd/store"
)

// mixedTable has numbers, a constant, and categories of two and of seven levels.
func mixedTable(tb testing.TB, n, classes int) sgd.Data {
	numbers := curvedData(n, 2, classes)
	var text strings.Builder
	text.WriteString("a,day,one,sex,b,y\n")
	for i, y := range numbers.Y {
		fmt.Fprintf(&text, "%v,d%d,1,s%d,%.0f,%v\n", numbers.X.At(i, 0), i%7, i%2, numbers.X.At(i, 1), y)
	}
	return sgdtest.Must(dataset.Read(strings.NewReader(text.String()), &dataset.Options{Target: "y"}))(tb)
}

// firstInputs follows the manual's formula for the inputs of the first layer.
func firstInputs(m *sgd.NetworkModel, x mat.Matrix) *mat.Dense {
	z := func(j int, v float64) float64 { return min(max((v-m.Center[j])/m.Scale[j], -m.Clip), m.Clip) }
	rows, _ := x.Dims()
	var inputs []float64
	for i := range rows {
		for _, e := range m.Embeddings {
			var features []float64
			for j := e.Column; e.Knots == nil && j < e.Column+e.Weights.RawMatrix().Rows; j++ {
				features = append(features, z(j, x.At(i, j)))
			}
			for k, knot := range e.Knots {
				v := min(max(x.At(i, e.Column), e.Knots[0]), e.Knots[len(e.Knots)-1])
				ramp := func(v float64) float64 { return min(max((v-e.Knots[k-1])/(knot-e.Knots[k-1]), 0), 1) }
				if k == 0 {
					features = append(features, z(e.Column, v))
				} else {
					features = append(features, (ramp(v)-ramp(m.Center[e.Column]))/2)
				}
			}
			var out mat.VecDense
			out.MulVec(e.Weights.T(), mat.NewVecDense(len(features), features))
			inputs = append(inputs, out.RawVector().Data...)
		}
		for j := range m.Scale {
			if m.Embeddings == nil && (m.Columns == nil || slices.Contains(m.Columns, j)) {
				inputs = append(inputs, z(j, x.At(i, j)))
			}
		}
	}
	return mat.NewDense(rows, len(inputs)/rows, inputs)
}

// A recipe is given a row of standard normal values, which it may change, and returns its target.
type recipe func(r *rand.Rand, x []float64) float64

func simulate(seed uint64, rows, columns int, target recipe) sgd.Data {
	r, x, y := rand.New(rand.NewPCG(seed, 7)), mat.NewDense(rows, columns, nil), make([]float64, rows)
	for i := range rows {
		row := x.RawRowView(i)
		for j := range row {
			row[j] = r.NormFloat64()
		}
		y[i] = target(r, row)
	}
	return sgd.Data{X: x, Y: y}
}

func curve(r *rand.Rand, x []float64) float64 { return 2*x[0] + math.Sin(2*x[1]) + 0.1*r.NormFloat64() }

func side(r *rand.Rand, x []float64) float64 {
	return max(math.Copysign(1, x[0]+0.3*x[1]+0.1*r.NormFloat64()), 0)
}

// signal makes each column much like the one before, so that a net takes them plain.
func signal(r *rand.Rand, x []float64) float64 {
	for j := 1; j < len(x); j++ {
		x[j] = 0.8*x[j-1] + 0.6*x[j]
	}
	return side(r, x)
}

// testError returns the share of wrong labels, or else the RMSE in standard deviations of the target.
func testError(t *testing.T, m *sgd.NetworkModel, test sgd.Data) float64 {
	if m.Classes != nil {
		return 1 - score.Accuracy(test.Y, predict(t, m, test.X))
	}
	return score.RMSE(test.Y, predict(t, m, test.X)) / stat.StdDev(test.Y, nil)
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("trains many nets")
	}
}

func TestNetworkChoosesItsInputs(t *testing.T) {
	text, _ := messages(t, 256)
	digits := openTable(t, "../../../testdata/digits.csv", "digit")
	amounts := func(r *rand.Rand, x []float64) float64 {
		for j := range x {
			x[j] = math.Exp(x[j]) * math.Floor(r.Float64()+0.1)
		}
		return x[0]
	}
	oneFactor := func(r *rand.Rand, x []float64) float64 {
		floats.AddConst(2*r.NormFloat64(), x)
		return x[0]
	}
	for _, c := range []struct {
		name                string
		net                 sgd.Network
		data                sgd.Data
		embeddings, columns int
	}{
		{"a table", sgd.Network{}, mixedTable(t, 50, 0), 4, 0},
		{"a table, plain", sgd.Network{PlainInputs: true}, mixedTable(t, 50, 0), 0, 0},
		{"a table, with no hidden layer", sgd.Network{Hidden: []int{}}, mixedTable(t, 50, 0), 0, 0},
		{"a wide table in one unit", sgd.Network{}, simulate(1, 100, 64, curve), 64, 0},
		{"a wider one", sgd.Network{}, simulate(1, 100, 300, curve), 300, 0},
		{"correlated columns", sgd.Network{}, simulate(1, 100, 70, oneFactor), 70, 0},
		{"amounts that are mostly zero", sgd.Network{}, simulate(1, 300, 20, amounts), 20, 0},
		{"many such amounts", sgd.Network{}, simulate(1, 300, 100, amounts), 100, 0},
		{"a signal", sgd.Network{}, simulate(1, 100, 70, signal), 0, 0},
		{"a signal, embedded", sgd.Network{EmbedInputs: true}, simulate(1, 100, 70, signal), 70, 0},
		{"images", sgd.Network{}, digits, 0, 0},
		{"words", sgd.Network{}, wordData(100), 0, 57},
		{"text", sgd.Network{Classify: true}, text, 0, -1},
	} {
		m := fit(t, c.net, c.data, &sgd.Settings{Iterations: 3})
		if len(m.Embeddings) != c.embeddings || c.columns >= 0 && len(m.Columns) != c.columns || (m.Clip == 0) != c.net.PlainInputs {
			t.Errorf("%s: %d embeddings, %d columns and a clip of %v", c.name, len(m.Embeddings), len(m.Columns), m.Clip)
		}
		var file bytes.Buffer
		sgdtest.Must(0, store.Write(&file, m))(t)
		loaded, want := sgdtest.Must(store.Read[*sgd.NetworkModel](&file))(t), predict(t, m, c.data.X)
		wantWithin(t, c.name+", loaded", predict(t, loaded, c.data.X), want, 0)
		wantWithin(t, c.name+", as sparse rows", predict(t, m, sparse.From(c.data.X)), want, 1e-5)
		row := mat.Row(nil, 1, c.data.X)
		wantWithin(t, c.name+", one row", []float64{sgdtest.Must(m.PredictRow(row))(t)}, want[1:2], 1e-5)
		if n := testing.AllocsPerRun(20, func() { m.PredictRow(row) }); n > 0 && !testing.Short() {
			t.Errorf("%s: PredictRow allocates %v times", c.name, n)
		}
	}
}

func TestNetworkIgnoresAWildCell(t *testing.T) {
	skipIfShort(t)
	byFit := func(net sgd.Network, data sgd.Data) *sgd.NetworkModel { return fit(t, net, data, nil) }
	briefly := func(net sgd.Network, data sgd.Data) *sgd.NetworkModel {
		return fit(t, net, data, &sgd.Settings{Epochs: 5})
	}
	byStream := func(net sgd.Network, data sgd.Data) *sgd.NetworkModel {
		s := sgdtest.Must(net.Stream(data.Layout(), nil, nil))(t)
		sgdtest.Must(0, s.Feed(t.Context(), data))(t)
		return s.Average()
	}
	for _, c := range []struct {
		name               string
		fit                func(sgd.Network, sgd.Data) *sgd.NetworkModel
		classify           bool
		rows, columns, row int
		value              float64
	}{
		{"a regression", byFit, false, 600, 4, 7, 999999},
		{"classes", byFit, true, 400, 4, 7, 999},
		{"classes, below", byFit, true, 600, 4, 7, -1e200},
		{"wide rows", briefly, true, 3000, 70, 7, 999999},
		{"a stream, early", byStream, false, 9000, 4, 7, 999999},
		{"a stream, late", byStream, true, 9000, 4, 8000, 999999},
	} {
		net, target := sgd.Network{Classify: c.classify}, curve
		if c.classify {
			target = side
		}
		if c.columns > 64 {
			target = signal
		}
		data, test := simulate(1, c.rows, c.columns, target), simulate(2, 4000, c.columns, target)
		clean := testError(t, c.fit(net, data), test)
		data.X.(*mat.Dense).Set(c.row, 0, c.value)
		model := c.fit(net, data)
		if wild := testError(t, model, test); !(wild <= 1.3*clean+0.03) {
			t.Errorf("%s: the test error is %.3f, and %.3f without the cell", c.name, wild, clean)
		}
		low, high := slices.Min(data.Y), slices.Max(data.Y)
		for _, value := range []float64{999, -999, 1e300} {
			row := mat.Row(nil, 0, data.X)
			row[0] = value
			if got := sgdtest.Must(model.PredictRow(row))(t); math.Abs(got-(low+high)/2) > 3*(high-low) {
				t.Errorf("%s: a row with %v gets %v, for targets from %v to %v", c.name, value, got, low, high)
			}
		}
	}
}

func TestNetworkLearnsWhatOnlyLooksWild(t *testing.T) {
	skipIfShort(t)
	for name, target := range map[string]recipe{
		"a long tail": func(r *rand.Rand, x []float64) float64 {
			x[0] = math.Exp(x[0])
			return x[0] + 0.5*x[1] + 0.1*r.NormFloat64()
		},
		"a rare indicator": func(r *rand.Rand, x []float64) float64 {
			x[0] = math.Floor(r.Float64() + 0.01)
			return 10*x[0] + x[1] + 0.1*r.NormFloat64()
		},
		"a code for a gap": func(r *rand.Rand, x []float64) float64 {
			if r.Float64() < 0.1 {
				x[0] = -9999
				return 3 + x[1]
			}
			return x[0] + x[1]
		},
	} {
		if got := testError(t, fit(t, sgd.Network{}, simulate(1, 1000, 3, target), nil), simulate(2, 4000, 3, target)); got > 0.2 {
			t.Errorf("%s: the test error is %.3f", name, got)
		}
	}
}

// messages returns short texts of common words, each with two of its own topic's ten.
func messages(t *testing.T, buckets int) (train, test sgd.Data) {
	r := rand.New(rand.NewPCG(3, 7))
	var b strings.Builder
	b.WriteString("message,topic\n")
	for i := range 1000 {
		for range 6 {
			fmt.Fprintf(&b, "w%d ", r.IntN(300))
		}
		fmt.Fprintf(&b, "t%dk%d t%[1]dk%[3]d,topic%[1]d\n", i%4, r.IntN(10), r.IntN(10))
	}
	options := &dataset.Options{Target: "topic", Text: []string{"message"}, Buckets: buckets}
	return split(t, sgdtest.Must(dataset.Read(strings.NewReader(b.String()), options))(t), 1)
}

func TestNetworkLearnsTextInLittleMemory(t *testing.T) {
	skipIfShort(t)
	for _, buckets := range []int{2048, 1 << 18} {
		train, test := messages(t, buckets)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		model := fit(t, sgd.Network{Classify: true}, train, &sgd.Settings{Epochs: 20})
		runtime.ReadMemStats(&after)
		if got, megabytes := testError(t, model, test), (after.TotalAlloc-before.TotalAlloc)>>20; got > 0.1 || megabytes > 200 {
			t.Errorf("%d buckets: a test error of %v, for %d MB", buckets, got, megabytes)
		}
	}
}

// Each run of a trial needs its start, its end, and in float32 its θ and Adam's two moments.
func TestNetworkTrialsMakeFewCopies(t *testing.T) {
	skipIfShort(t)
	data := clicks(t, 4000, 1<<17)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	model := fit(t, sgd.Network{Classify: true}, data, &sgd.Settings{Workers: 1})
	runtime.ReadMemStats(&after)
	if copies := (after.TotalAlloc - before.TotalAlloc) / uint64(8*len(model.Result.Solution)); copies > 55 {
		t.Errorf("a fit allocates %d times the size of θ", copies)
	}
}

// clicks returns rows of 24 fields with 4 to a million levels, a few common and most
// rare, hashed into the columns. Each column has an effect on the log odds.
func clicks(tb testing.TB, rows, columns int) sgd.Data {
	r, effect := rand.New(rand.NewPCG(4, 7)), make([]float64, columns)
	for j := range effect {
		effect[j] = 0.3 * r.NormFloat64()
	}
	var levels []*rand.Zipf
	for _, size := range floats.LogSpan(make([]float64, 24), 4, 1e6) {
		levels = append(levels, rand.NewZipf(r, 1.1, 3, uint64(size)-1))
	}
	var b sparse.Builder
	y := make([]float64, rows)
	for i := range y {
		logOdds := -2.0
		for f, level := range levels {
			j := int(rand.NewPCG(uint64(f), level.Uint64()).Uint64() % uint64(columns))
			b.Add(j, 1)
			logOdds += effect[j]
		}
		b.EndRow()
		y[i] = math.Floor(r.Float64() + 1/(1+math.Exp(-logOdds)))
	}
	return sgd.Data{X: sgdtest.Must(b.Matrix(columns))(tb), Y: y}
}

func TestNetworkIsNoWorseThanAConstant(t *testing.T) {
	skipIfShort(t)
	noise := func(r *rand.Rand, _ []float64) float64 { return math.Floor(r.Float64() + 0.1) }
	for _, c := range []struct {
		name  string
		data  sgd.Data
		ratio float64
	}{
		{"clicks", clicks(t, 12_000, 1<<17), 0.99},
		{"a table of noise", simulate(1, 2000, 10, noise), 1.01},
		{"wide noise", simulate(1, 1000, 300, noise), 1.01},
	} {
		train, test := split(t, c.data, 0)
		model := fit(t, sgd.Network{Hidden: []int{32}, Classify: true}, train, nil)
		p, q := stat.Mean(train.Y, nil), stat.Mean(test.Y, nil)
		got := score.LogLoss(test.Y, sgdtest.Must(model.Probabilities(test.X))(t), model.Classes)
		if constant := -q*math.Log(p) - (1-q)*math.Log(1-p); got > c.ratio*constant {
			t.Errorf("%s: the log loss is %.4f, and a constant's %.4f", c.name, got, constant)
		}
	}
}

// Under Adam, the weights of a column wait until a row has it, and then catch up.
func TestNetworkLazyStepsEqualPlainOnes(t *testing.T) {
	obj := objectiveOf(t, sgd.Network{Hidden: []int{40}, Activation: sgd.Tanh, Float64: true}, wordData(400))
	for epsilon, tolerance := range map[float64]float64{1e-14: 1e-7, 0: 1e-3, 1e3: 1e-9} {
		for _, size := range []int{3, 300} {
			adam := sgd.Adam{Rate: sgd.LinearDecay{From: 0.01}, WeightDecay: 0.5, Epsilon: epsilon}
			settings := sgd.Settings{Iterations: 70, BatchSize: size, Averaging: sgd.NoAverage{}}
			want := optimize(t, plainObjective{obj}, obj.Start(1), adam, &settings)
			got := optimize(t, obj, obj.Start(1), adam, &settings)
			wantWithin(t, fmt.Sprint("ε = ", epsilon, ", batches of ", size), got.Final, want.Final, tolerance)
		}
	}
}

func TestNetworkWarmStartLearnsNewColumns(t *testing.T) {
	all := wordData(100)
	some := sgdtest.Must(dataset.Select(all, []int{0, 1, 2, 3, 4, 5}))(t)
	first := fit(t, sgd.Network{Hidden: []int{16}, Classify: true}, some, &sgd.Settings{Epochs: 5})
	net := sgd.Network{Classify: true, WarmStart: first}
	obj := objectiveOf(t, net, all)
	wantWithin(t, "at the start", predict(t, sgdtest.Must(obj.Model(obj.Start(0)))(t), all.X), predict(t, first, all.X), 0)
	s := sgdtest.Must(net.Stream(sgd.Layout{}, nil, nil))(t)
	for range 50 {
		sgdtest.Must(0, s.Feed(t.Context(), all))(t)
	}
	for name, model := range map[string]*sgd.NetworkModel{"Fit": fit(t, net, all, &sgd.Settings{Epochs: 50}), "Stream": s.Current()} {
		if got := testError(t, model, all); got > 0 {
			t.Errorf("%s: %v of the rows are still wrong", name, got)
		}
	}
}

// A run that began with plain inputs, as those of v0.1.0 did, keeps them however often it is resumed.
func TestNetworkResumesWithPlainInputs(t *testing.T) {
	data, settings := mixedTable(t, 100, 0), sgd.Settings{Epochs: 30}
	want := fit(t, sgd.Network{PlainInputs: true}, data, &settings)
	settings.Checkpoint = new(sgdtest.Checkpoints)
	for k, net := range []sgd.Network{{PlainInputs: true}, {}} {
		stopped := settings
		ctx, observer := cancelAt(t, 40*(k+1))
		stopped.Observer = observer
		if _, err := net.Fit(ctx, data, &stopped); err == nil {
			t.Fatal("the run was not cancelled")
		}
	}
	wantWithin(t, "predictions", predict(t, fit(t, sgd.Network{}, data, &settings), data.X), predict(t, want, data.X), 0)

	settings.Checkpoint = new(sgdtest.Checkpoints)
	fit(t, sgd.Network{}, data, &settings)
	_, err := sgd.Network{PlainInputs: true}.Fit(t.Context(), data, &settings)
	if err == nil || !strings.Contains(err.Error(), "inputs") {
		t.Errorf("a checkpoint with embeddings gave a plain net the error %v", err)
	}
}

// An empty shard has no schema, and no offsets.
func TestNetworkEmbedsOnCluster(t *testing.T) {
	data, settings := mixedTable(t, 100, 0), sgd.Settings{Epochs: 5, Sampling: sgd.FullBatch}
	data.Offset = cyclicWeights(100)
	net := sgd.Network{Hidden: []int{5}, Loss: loss.Huber{Delta: 1}, Float64: true}
	want := sgdtest.Must(fit(t, net, data, &settings).PredictData(data))(t)
	rows := rand.New(rand.NewPCG(1, 1)).Perm(100)
	shards := []sgd.Data{{}, sgdtest.Must(dataset.Select(data, rows[:30]))(t), sgdtest.Must(dataset.Select(data, rows[30:]))(t)}
	sgdtest.Ranks(len(shards), func(rank *sgdtest.Rank) {
		own := settings
		own.Cluster = rank
		model, err := net.Fit(t.Context(), shards[rank.Rank()], &own)
		var got []float64
		if err == nil {
			got, err = model.PredictData(data)
		}
		if err != nil || !floats.EqualApprox(got, want, 1e-7) {
			t.Errorf("rank %d differs from one machine; its error is %v", rank.Rank(), err)
		}
	})
}

// Weight decay must not silence columns that matter only together.
func TestNetworkFindsAnInteraction(t *testing.T) {
	skipIfShort(t)
	product := func(r *rand.Rand, x []float64) float64 { return x[0] + x[1]*x[2] + 0.3*r.NormFloat64() }
	for _, activation := range []sgd.Activation{sgd.ReLU, sgd.Tanh} {
		model := fit(t, sgd.Network{Activation: activation}, simulate(1, 1500, 20, product), nil)
		if got := testError(t, model, simulate(2, 2000, 20, product)); got > 0.4 { // 0.72 without it
			t.Errorf("%s: the test error is %.3f", activation, got)
		}
	}
}

// A narrow net copies its rows after eight passes, which a run that is resumed after seven never does.
func TestNetworkKeptRowsGiveTheSameBits(t *testing.T) {
	data, net := simulate(1, 100, 70, signal), sgd.Network{Hidden: []int{8}, Classify: true}
	data.X.(*mat.Dense).Set(3, 4, 1e6)
	settings := sgd.Settings{Epochs: 14, BatchSize: 10}
	want := fit(t, net, data, &settings).Result.Final
	ctx, observer := cancelAt(t, 70)
	settings.Checkpoint, settings.Observer, settings.ObserveEvery = new(sgdtest.Checkpoints), observer, 10
	if _, err := net.Fit(ctx, data, &settings); err == nil {
		t.Fatal("the run was not cancelled")
	}
	wantWithin(t, "θ", fit(t, net, data, &settings).Result.Final, want, 0)
}
