// Geostat fits a Gaussian field to a file whose first two columns are coordinates,
// scores it on held-out rows, and krigs a grid. To map zinc in the Meuse flood plain:
//
//	go run ./examples/geostat -data meuse.csv -target zinc -log -covariate dist -sqrt \
//		-grid meuse_grid.csv -out zinc.csv
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/signal"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/dataset/sample"
	"github.com/sgd/sgd/score"
)

var (
	path      = flag.String("data", "", "the measurements (default: a sample of US precipitation)")
	target    = flag.String("target", "anomaly", "the response's column, by name or position")
	logTarget = flag.Bool("log", false, "model the logarithm of the response")
	covariate = flag.String("covariate", "", "a numeric column for the mean, in both files")
	sqrt      = flag.Bool("sqrt", false, "use the square root of the covariate")
	sphere    = flag.Bool("sphere", false, "take the coordinates as longitude and latitude")
	matern    = flag.Bool("matern", false, "estimate the smoothness too")
	subsets   = flag.Int("subsets", 0, "fit to random subsets of this many sites")
	gridPath  = flag.String("grid", "", "the sites to krige (default: 100 × 100 over the data)")
	out       = flag.String("out", "", "a CSV file to write the kriged grid to")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	all, err := read(*path, *target)
	if err != nil {
		return err
	}
	train, test, err := dataset.Split(all, 0.1, 1)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	model, err := fit(ctx, train)
	if err != nil {
		return err
	}
	mean, variance, err := model.Predict(split(test.X))
	if err != nil {
		return err
	}
	floats.AddConst(model.Nugget, variance) // the held-out rows are measurements
	fmt.Printf("%d held-out rows: RMSE %.3g, CRPS %.3g, %.1f%% inside their 95%% intervals\n", len(mean),
		score.RMSE(test.Y, mean), score.CRPS(test.Y, mean, variance), 100*score.Coverage(test.Y, mean, variance, 0.95))

	if ctx.Err() == nil {
		if model, err = fit(ctx, all); err != nil {
			return err
		}
	}
	fmt.Printf("%d rows: mean %.4g, variance %.4g, nugget %.4g, range %.4g, smoothness %.3g\n",
		len(model.Y), model.Beta, model.Variance, model.Nugget, model.Range, model.Smoothness)
	return krige(model)
}

// read returns a file's coordinates and covariate as the columns of X.
func read(path, target string) (sgd.Data, error) {
	columns := []string{"1", "2"}
	if *covariate != "" {
		columns = append(columns, *covariate)
	}
	data, err := open(path, &dataset.Options{Target: target, Columns: columns})
	if err == nil && data.Schema.Width() != len(columns) {
		err = fmt.Errorf("%s: the columns %q must hold numbers", path, columns)
	}
	for i := 0; *logTarget && i < len(data.Y); i++ {
		data.Y[i] = math.Log(data.Y[i])
	}
	return data, err
}

// split returns the sites, and the covariate if there is one.
func split(columns mat.Matrix) (sites, x mat.Matrix) {
	n, width := columns.Dims()
	if width == 2 {
		return columns, nil
	}
	values := mat.Col(nil, 2, columns)
	for i := 0; *sqrt && i < n; i++ {
		values[i] = math.Sqrt(values[i])
	}
	return mat.DenseCopyOf(columns).Slice(0, n, 0, 2), mat.NewVecDense(n, values)
}

func fit(ctx context.Context, data sgd.Data) (*sgd.GeostatModel, error) {
	g := sgd.Geostat{Sphere: *sphere}
	if *matern {
		g.Covariance = covariance.Matern{}
	}
	if *subsets != 0 {
		g.Likelihood, g.SubsetSize = sgd.RandomSubsets, *subsets
	}
	sites, x := split(data.X)
	model, err := g.Fit(ctx, sites, sgd.Data{X: x, Y: data.Y}, nil)
	if errors.Is(err, context.Canceled) && model != nil {
		fmt.Println("interrupted; this is the model so far")
		return model, nil
	}
	return model, err
}

func krige(model *sgd.GeostatModel) error {
	grid, err := readGrid(model.Sites)
	if err != nil {
		return err
	}
	mean, variance, err := model.Predict(split(grid))
	if err != nil {
		return err
	}
	fmt.Printf("%d grid sites: means from %.3g to %.3g, variances from %.3g to %.3g\n",
		len(mean), slices.Min(mean), slices.Max(mean), slices.Min(variance), slices.Max(variance))
	if *out == "" {
		return nil
	}
	text := []byte("x,y,mean,variance\n")
	for i := range mean {
		text = fmt.Appendf(text, "%v,%v,%v,%v\n", grid.At(i, 0), grid.At(i, 1), mean[i], variance[i])
	}
	return os.WriteFile(*out, text, 0o666)
}

func readGrid(sites *mat.Dense) (mat.Matrix, error) {
	switch {
	case *gridPath != "":
		data, err := read(*gridPath, "")
		return data.X, err
	case *covariate != "":
		return nil, errors.New("to krige with a covariate, name a -grid file that has it")
	}
	const side = 100
	axis := func(j int) []float64 {
		values := mat.Col(nil, j, sites)
		return floats.Span(make([]float64, side), slices.Min(values), slices.Max(values))
	}
	var grid []float64
	xs := axis(0)
	for _, y := range axis(1) {
		for _, x := range xs {
			grid = append(grid, x, y)
		}
	}
	return mat.NewDense(side*side, 2, grid), nil
}

// open reads a file, or else the sample.
func open(path string, options *dataset.Options) (sgd.Data, error) {
	if path == "" {
		return sample.Precipitation(options)
	}
	return dataset.Open(path, options)
}
