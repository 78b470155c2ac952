// Geostat goes from a file to a map: it fits a Gaussian field, cross-validates it, and krigs a grid
// into a GeoTIFF. To map zinc in the Meuse flood plain, and where it may be above 500 mg/kg:
//
//	go run ./examples/geostat -data meuse.csv -sites x,y -target zinc -log -covariates dist \
//		-grid meuse_grid.csv -above 500 -epsg 28992 -out zinc.tif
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
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/dataset/raster"
	"github.com/sgd/sgd/dataset/sample"
	"github.com/sgd/sgd/score"
)

var (
	path       = flag.String("data", "", "the measurements (default: a sample of US precipitation)")
	sites      = flag.String("sites", "lon,lat", "the columns of the coordinates")
	target     = flag.String("target", "anomaly", "the response's column")
	logTarget  = flag.Bool("log", false, "model the logarithm of the response")
	covariates = flag.String("covariates", "", "the columns for the mean, in both files")
	sphere     = flag.Bool("sphere", false, "take the coordinates as longitude and latitude")
	matern     = flag.Bool("matern", false, "estimate the smoothness too")
	gridPath   = flag.String("grid", "", "the cells to krige (default: a grid over the data)")
	above      = flag.Float64("above", 1, "a level of the response, to map the probability of exceeding it")
	epsg       = flag.Int("epsg", 0, "the code of the coordinate system")
	out        = flag.String("out", "", "a GeoTIFF to write the map to")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	g := sgd.Geostat{Coordinates: strings.Split(*sites, ","), Sphere: *sphere}
	if *matern {
		g.Covariance = covariance.Matern{}
	}
	columns := strings.Split(strings.TrimSuffix(*sites+","+*covariates, ","), ",")
	data, err := open(&dataset.Options{Target: *target, Columns: columns, Reference: true, Missing: dataset.DropMissing})
	if err != nil {
		return err
	}
	for i := 0; *logTarget && i < len(data.Y); i++ {
		data.Y[i] = math.Log(data.Y[i])
	}
	model, err := g.Fit(ctx, nil, data, nil)
	if err != nil {
		return err
	}
	fmt.Println(model)

	mean, variance, err := model.LeaveOneOut(ctx)
	if err != nil {
		return err
	}
	floats.AddConst(model.Nugget, variance) // the rows left out are measurements
	fmt.Printf("leaving one out: RMSE %.3g, CRPS %.3g, %.1f%% inside their 95%% intervals\n",
		score.RMSE(model.Y, mean), score.CRPS(model.Y, mean, variance), 100*score.Coverage(model.Y, mean, variance, 0.95))
	return draw(ctx, model)
}

func open(options *dataset.Options) (sgd.Data, error) {
	if *path == "" {
		return sample.Precipitation(options)
	}
	return dataset.Open(*path, options)
}

// draw krigs the grid, in the response's own unit.
func draw(ctx context.Context, model *sgd.GeostatModel) error {
	grid, cells, x, err := readGrid(model)
	if err != nil {
		return err
	}
	mean, variance, err := model.PredictContext(ctx, cells, x)
	if err != nil {
		return err
	}
	threshold, deviation := *above, make([]float64, len(mean))
	for i, v := range variance {
		deviation[i] = math.Sqrt(v)
		if *logTarget { // the moments of a lognormal; the nugget's share of the mean is part of the response
			threshold, mean[i] = math.Log(*above), math.Exp(mean[i]+(v+model.Nugget)/2)
			deviation[i] = mean[i] * math.Sqrt(math.Expm1(v))
		}
	}
	probability, err := model.Exceedance(ctx, cells, x, threshold)
	if err != nil {
		return err
	}
	fmt.Printf("%d cells: means from %.3g to %.3g; %.1f%% of the area is expected to be above %v\n",
		len(mean), slices.Min(mean), slices.Max(mean), 100*floats.Sum(probability)/float64(len(mean)), *above)
	if *out == "" {
		return nil
	}
	grid.EPSG, grid.Degrees = *epsg, *sphere
	return grid.Save(*out, cells,
		raster.Band{Name: "mean", Values: mean},
		raster.Band{Name: "standard deviation", Values: deviation},
		raster.Band{Name: fmt.Sprint("probability above ", *above), Values: probability})
}

// readGrid returns the grid, with the sites and the covariates of the cells to krige.
func readGrid(model *sgd.GeostatModel) (grid raster.Grid, cells, x mat.Matrix, err error) {
	if *gridPath == "" && *covariates != "" {
		return grid, nil, nil, errors.New("to krige with covariates, name a -grid file that has them")
	}
	if *gridPath == "" {
		grid, err = raster.Cover(model.Sites, 0)
		return grid, grid.Sites(), nil, err
	}
	data, err := dataset.Open(*gridPath, &dataset.Options{Schema: model.Schema, Missing: dataset.DropMissing})
	if err != nil {
		return grid, nil, nil, err
	}
	if cells, x, err = model.Locate(data); err != nil {
		return grid, nil, nil, err
	}
	grid, err = raster.Of(cells)
	return grid, cells, x, err
}
