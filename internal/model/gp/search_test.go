package gp_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/covariance"
)

var (
	fits     = flag.Int("fits", 20, "the number of random fits to check; a thorough run has 1000")
	firstFit = flag.Int("first-fit", 0, "the seed of the first random fit")

	transectSites = flag.Int("transect-sites", 100, "the number of sites in each fit on transects")
)

// at returns the model with other observations.
func at(m *sgd.GeostatModel, sites *mat.Dense, y []float64) *sgd.GeostatModel {
	return &sgd.GeostatModel{
		Beta: m.Beta, BetaCovariance: m.BetaCovariance, Nugget: m.Nugget, Variance: m.Variance, Range: m.Range, Ranges: m.Ranges,
		Smoothness: m.Smoothness, Ratio: m.Ratio, Angle: m.Angle, Shape: m.Shape, Nested: m.Nested, Sphere: m.Sphere, Sites: sites, Y: y,
	}
}

// transects returns a design of lines from west to east.
func transects(norths ...float64) func(n, dim int, seed uint64) *mat.Dense {
	return func(n, dim int, seed uint64) *mat.Dense {
		return mapMatrix(randomSites(n, dim, seed), func(i, j int, v float64) float64 { return []float64{v, norths[i%len(norths)], v}[j] })
	}
}

// designs are ways to place n sites in the unit cube.
var designs = map[string]func(n, dim int, seed uint64) *mat.Dense{
	"uniform": randomSites,
	"clusters": func(n, dim int, seed uint64) *mat.Dense {
		centres := randomSites(12, dim, seed+1)
		return mapMatrix(randomSites(n, dim, seed), func(i, j int, v float64) float64 { return 0.9*centres.At(i%12, j) + 0.1*v })
	},
	"tracks": func(n, dim int, seed uint64) *mat.Dense {
		sites := randomSites(n, dim, seed)
		return mapMatrix(sites, func(i, j int, v float64) float64 {
			return []float64{v, (float64(i%8) + sites.At(i, 0)) / 8, v}[j]
		})
	},
	"boreholes": func(n, dim int, seed uint64) *mat.Dense {
		sites := randomSites(n, dim, seed)
		return mapMatrix(sites, func(i, j int, v float64) float64 { return []float64{sites.At(i%9, j), v}[j/(dim-1)] })
	},
	"transect":      transects(0.5),
	"two transects": transects(0, 1),
	"ring": func(n, dim int, seed uint64) *mat.Dense {
		sites := randomSites(n, dim, seed)
		return mapMatrix(sites, func(i, j int, _ float64) float64 { return 0.5 + 0.5*math.Sin(math.Pi*(2*sites.At(i, 0)+float64(j)/2)) })
	},
	"repeats": func(n, dim int, seed uint64) *mat.Dense {
		sites := randomSites(n, dim, seed)
		return mapMatrix(sites, func(i, j int, _ float64) float64 { return sites.At(i-i%(1+i%3), j) })
	},
	"gap": func(n, dim int, seed uint64) *mat.Dense {
		var points []float64
		for site := range slices.Chunk(randomSites(3*n, dim, seed).RawMatrix().Data, dim) {
			if math.Hypot(site[0]-0.5, site[1]-0.5) > 0.25 {
				points = append(points, site...)
			}
		}
		return mat.NewDense(n, dim, points[:n*dim])
	},
}

// randomFit returns a field with its observations, a model that holds it, and some restrictions of that model.
func randomFit(t *testing.T, seed uint64) (truth *sgd.GeostatModel, g sgd.Geostat, restrictions []sgd.Geostat) {
	random := rand.New(rand.NewPCG(seed, 9))
	between := func(low, high float64) float64 { return low * math.Pow(high/low, random.Float64()) }
	of := func(families ...covariance.Family) (all []sgd.Geostat) {
		for _, family := range families {
			all = append(all, sgd.Geostat{Covariance: family})
		}
		return all
	}
	n, dim, anisotropy := int(between(40, 500)), 2, &covariance.Anisotropy{}
	truth = &sgd.GeostatModel{Beta: []float64{3}, Variance: 1, Range: between(0.02, 0.8), Nugget: between(0.003, 10)}
	switch random.IntN(8) {
	case 0:
		restrictions = append(of(covariance.Exponential{Range: truth.Range}), sgd.Geostat{Nugget: &truth.Nugget})
	case 1:
		truth.Smoothness = between(0.3, 4)
		g.Covariance, restrictions = covariance.Matern{}, of(covariance.Exponential{}, covariance.Matern{Smoothness: 1.5})
	case 2:
		truth.Ratio, truth.Angle = between(0.1, 1), 180*random.Float64()
		g.Covariance, restrictions = covariance.Exponential{Anisotropy: anisotropy}, of(covariance.Exponential{})
	case 3:
		truth.Smoothness, truth.Ratio, truth.Angle = 2.5, between(0.2, 1), 180*random.Float64()
		g.Covariance, restrictions = covariance.Matern{Smoothness: 2.5, Anisotropy: anisotropy}, of(covariance.Matern{Smoothness: 2.5})
	case 4:
		truth.Smoothness, truth.Nested = between(0.5, 3), []covariance.Function{{Variance: between(0.01, 2), Range: between(0.05, 1)}}
		g.Covariance = covariance.Sum{covariance.Matern{}, covariance.Exponential{}}
		restrictions = of(covariance.Matern{}, covariance.Exponential{})
	case 5:
		truth.Shape = covariance.GaussianShape
		g.Covariance, restrictions = covariance.Gaussian{}, of(covariance.Gaussian{Range: truth.Range})
	case 6:
		truth.Shape = covariance.SphericalShape
		g.Covariance, restrictions = covariance.Spherical{}, of(covariance.Spherical{Range: truth.Range})
	case 7:
		dim, truth.Ranges = 3, []float64{truth.Range, between(0.05, 1), between(0.02, 3)}
		restrictions = []sgd.Geostat{{Isotropic: true}}
	}
	truth.Sites = designs[[]string{"uniform", "clusters", "tracks", "repeats", "gap"}[random.IntN(5)]](n, dim, seed)
	truth.Y = simulate(t, truth, truth.Sites, nil, seed).Y
	return truth, g, restrictions
}

func TestGeostatIsAsLikelyAsTheTruthAndItsRestrictions(t *testing.T) {
	skipIfShort(t)
	seeds := []int{246, 764, 808, 937, 1136, 1140, 1571, 1824, 2984, 3517, 50859, 70616} // whose peaks are hard to tell apart
	for k := range *fits {
		seeds = append(seeds, *firstFit+k)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			truth, g, restrictions := randomFit(t, uint64(seed))
			m, others := fit(t, g, truth.Sites, sgd.Data{Y: truth.Y}, nil), []*sgd.GeostatModel{truth}
			for _, restriction := range restrictions {
				others = append(others, fit(t, restriction, truth.Sites, sgd.Data{Y: truth.Y}, nil))
			}
			got := exactLogLikelihood(t, m)
			for _, other := range others {
				if want := exactLogLikelihood(t, other); !(got >= want-0.5) {
					t.Errorf("the log-likelihood is %.2f at\n%vbut %.2f at\n%v", got, m, want, other)
				}
			}
		})
	}
}

func TestGeostatFindsAWeakField(t *testing.T) {
	skipIfShort(t)
	for seed := range uint64(2) {
		truth, sites := &sgd.GeostatModel{Beta: []float64{0}, Variance: 1, Range: 0.1, Nugget: 20}, randomSites(10_000, 2, seed)
		data := simulate(t, truth, sites, nil, seed)
		free, held := fit(t, sgd.Geostat{}, sites, data, nil), fit(t, sgd.Geostat{Covariance: covariance.Exponential{Range: 0.1}}, sites, data, nil)
		if free.LogLikelihood < held.LogLikelihood-0.5 || free.Range < 0.02 {
			t.Errorf("the fit is\n%vbut at the true range it is\n%v", free, held)
		}
	}
}

func TestGeostatChoosesNeighboursInTheFittedMetric(t *testing.T) {
	skipIfShort(t)
	for g, truth := range map[*sgd.Geostat]*sgd.GeostatModel{
		{Covariance: covariance.Exponential{Anisotropy: &covariance.Anisotropy{}}}: {Range: 0.5, Ratio: 0.04, Angle: 140},
		{Ranges: []float64{0, 0}}: {Ranges: []float64{0.02, 0.5}},
	} {
		sites := randomSites(2200, 2, 1)
		truth.Beta, truth.Variance, truth.Nugget = []float64{0}, 1, 0.1
		m := fit(t, *g, sites, simulate(t, truth, sites, nil, 1), nil)
		wantNear(t, "the log-likelihood", m.LogLikelihood, exactLogLikelihood(t, m), 2)
	}
}

func TestGeostatIgnoresTheOrderOfRows(t *testing.T) {
	for _, stations := range []int{80, 400} {
		n, places := 10*stations, randomSites(stations, 2, 1)
		sites := mapMatrix(mat.NewDense(n, 2, nil), func(i, j int, _ float64) float64 { return places.At(i/10, j) })
		truth, order := trueField(), rand.New(rand.NewPCG(1, 1)).Perm(n)
		truth.Nugget = 9
		y := simulate(t, truth, sites, nil, 1).Y
		shuffled := make([]float64, n)
		for i, row := range order {
			shuffled[i] = y[row]
		}
		want := fit(t, sgd.Geostat{}, sites, sgd.Data{Y: y}, nil)
		got := fit(t, sgd.Geostat{}, mapMatrix(sites, func(i, j int, _ float64) float64 { return sites.At(order[i], j) }), sgd.Data{Y: shuffled}, nil)
		wantNear(t, "the range", got.Range/want.Range, 1, 1e-8)
		wantNear(t, "the log-likelihood", got.LogLikelihood, want.LogLikelihood, 1e-6)
		wantNear(t, "the exact log-likelihood", exactLogLikelihood(t, got), want.LogLikelihood, 0.2)
	}
}

func TestGeostatSurvivesAFarSite(t *testing.T) {
	onBothSizes(t, func(t *testing.T, n int) {
		sites := randomSites(n, 2, 1)
		data := simulate(t, trueField(), sites, nil, 1)
		sites.SetRow(0, []float64{-100, 100})
		want := fit(t, sgd.Geostat{}, sites, data, nil)
		for _, far := range []float64{5e6, 1e15, 1e29} {
			sites.SetRow(0, []float64{-far, far})
			wantNear(t, "the log-likelihood", exactLogLikelihood(t, fit(t, sgd.Geostat{}, sites, data, nil)), exactLogLikelihood(t, want), 0.05)
		}
	})
}

func TestGeostatFindsARangeForEachCoordinate(t *testing.T) {
	onBothSizes(t, func(t *testing.T, n int) {
		for _, sphere := range []bool{false, true} {
			sites, truth := randomSites(n, 3, 1), trueField()
			truth.Sphere, truth.Ranges = sphere, []float64{0.3, 0.6, 0.15}
			if sphere {
				truth.Ranges = []float64{40, 0.2}
			}
			data, last := simulate(t, truth, sites, nil, 1), len(truth.Ranges)-1
			m := fit(t, sgd.Geostat{Sphere: sphere}, sites, data, nil)
			wantNear(t, "the last range", m.Ranges[last], truth.Ranges[last], 3*m.StdErr[fmt.Sprintf("Ranges[%d]", last)])
			inSeconds := mapMatrix(sites, func(_, j int, v float64) float64 { return []float64{v, v, 1.7e9 + 86400*v}[j] })
			wantNear(t, "the log-likelihood in seconds", fit(t, sgd.Geostat{Sphere: sphere}, inSeconds, data, nil).LogLikelihood, m.LogLikelihood, 0.3)
			for _, g := range []sgd.Geostat{{Sphere: sphere, Isotropic: true}, {Sphere: sphere, Covariance: covariance.Exponential{Range: 0.3}}} {
				if m := fit(t, g, sites, data, nil); m.Ranges != nil {
					t.Errorf("%+v has the ranges %v", g, m.Ranges)
				}
			}
		}
	})
}

// At the restricted likelihood's maximum, no nearby covariance does better.
func TestGeostatREMLIsAMaximum(t *testing.T) {
	_, awkward := awkwardModel(t, 150)
	for _, size := range []int{0, 12} {
		g, data := sgd.Geostat{REML: true, SubsetSize: size, ErrorVariances: awkward.ErrorVariances}, sgd.Data{X: awkward.X, Y: awkward.Y}
		m := fit(t, g, awkward.Sites, data, &sgd.Settings{Tolerance: 1e-12})
		for k := range 6 {
			v := []float64{m.Variance, m.Range, m.Nugget}
			v[k/2] *= []float64{0.999, 1.001}[k%2]
			g.Covariance, g.Nugget = covariance.Exponential{Variance: v[0], Range: v[1]}, &v[2]
			wantNear(t, "the fall in the log-likelihood", m.LogLikelihood-fit(t, g, awkward.Sites, data, nil).LogLikelihood, 1e-4, 1e-4)
		}
	}
}

func TestGeostatIntervalsCover(t *testing.T) {
	skipIfShort(t)
	runs := *fits
	for _, length := range []float64{0.1, 0.5} {
		truth, covered := &sgd.GeostatModel{Beta: []float64{0}, Variance: 1, Range: length, Nugget: 0.1}, map[string]float64{}
		for seed := range uint64(runs) {
			sites := randomSites(100, 2, seed)
			m := fit(t, sgd.Geostat{}, sites, simulate(t, truth, sites, nil, seed), nil)
			name := []string{"Variance", "Nugget", "Beta[0]"}[seed%3]
			for name, value := range map[string]float64{"Range": length, name: []float64{1, 0.1, 0}[seed%3]} {
				low, high, err := m.Interval(t.Context(), name, 0.95)
				if err != nil {
					t.Fatal(err)
				}
				if low <= value && value <= high {
					covered[name] += 1 / float64(runs)
				}
			}
		}
		t.Logf("range %v: the range is covered in %.3f; the variance in %.3f, the nugget in %.3f and the mean in %.3f",
			length, covered["Range"], 3*covered["Variance"], 3*covered["Nugget"], 3*covered["Beta[0]"])
		wantNear(t, "the range's coverage", covered["Range"], 0.95, 0.02+0.5/math.Sqrt(float64(runs)))
		wantNear(t, "the others'", covered["Variance"]+covered["Nugget"]+covered["Beta[0]"], 0.95, 0.04+0.5/math.Sqrt(float64(runs)))
	}
}

// transectFit returns a narrow field seen on four parallel transects, and a function that gives its family.
func transectFit(t *testing.T, n int, seed uint64) (*sgd.GeostatModel, func(*covariance.Anisotropy) sgd.Geostat) {
	random := rand.New(rand.NewPCG(seed, 4))
	truth := &sgd.GeostatModel{Beta: []float64{0}, Variance: 1, Range: 0.3 + 0.7*random.Float64(), Nugget: 0.003}
	truth.Ratio, truth.Angle = (0.03+0.07*random.Float64())/truth.Range, 180*random.Float64()
	truth.Shape = []covariance.Shape{covariance.GaussianShape, covariance.SphericalShape}[seed%2]
	truth.Sites = transects(0, 1.0/3, 2.0/3, 1)(n, 2, seed)
	truth.Y = simulate(t, truth, truth.Sites, nil, seed).Y
	return truth, func(a *covariance.Anisotropy) sgd.Geostat {
		return sgd.Geostat{Covariance: []covariance.Family{covariance.Gaussian{Anisotropy: a}, covariance.Spherical{Anisotropy: a}}[seed%2]}
	}
}

func TestGeostatFindsNarrowAnisotropyAcrossTransects(t *testing.T) {
	skipIfShort(t)
	for k := range *fits / 2 {
		seed := *firstFit + k
		truth, family := transectFit(t, *transectSites, uint64(seed))
		data := sgd.Data{Y: truth.Y}
		free := exactLogLikelihood(t, fit(t, family(&covariance.Anisotropy{}), truth.Sites, data, nil))
		held := exactLogLikelihood(t, fit(t, family(&covariance.Anisotropy{Angle: &truth.Angle}), truth.Sites, data, nil))
		if want := exactLogLikelihood(t, truth); !(free >= max(held, want)-0.5 && held >= want-0.5) {
			t.Errorf("seed %d: the log-likelihood is %.2f, with the angle held %.2f, and at the truth %.2f", seed, free, held, want)
		}
	}
}
