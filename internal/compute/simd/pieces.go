package simd

import "math"

// Pieces holds two functions of x ≥ 0, f and g, as piecewise polynomials of degree 7
// in a t that runs over [−1/16, 1/16). Each octave from 2⁻¹¹² to 2¹⁶ has eight pieces
// of equal width. The first and the last piece take all that lies beyond them.
type Pieces [1026][4]Quad

const (
	pieceShift = 49               // leaves a float64's exponent and three more bits
	pieceBase  = (1023-112)*8 - 1 // what is left of the first piece
	pieceMid   = 1 + 1.0/16
)

// PieceOf returns the piece that holds x.
func PieceOf(x float64) int {
	return min(max(int(math.Float64bits(x)>>pieceShift)-pieceBase, 0), len(Pieces{})-1)
}

// PiecePoint returns the x at t on piece i.
func PiecePoint(i int, t float64) float64 {
	bits := uint64(i+pieceBase) << pieceShift
	octave := math.Float64frombits(bits >> 52 << 52)
	return math.Float64frombits(bits) + octave*(t+1.0/16)
}

// Set sets the coefficients of f and g on piece i, the constants first.
func (p *Pieces) Set(i int, f, g [8]float64) {
	for k := range p[i] {
		p[i][k] = Quad{f[2*k], f[2*k+1], g[2*k], g[2*k+1]}
	}
}

// Evaluate sets g and then f to the functions' values at x. Any of the three may be the same slice.
func (p *Pieces) Evaluate(f, g, x []Quad) { evaluatePieces(p, f[:len(x)], g[:len(x)], x) }

func evaluatePiecesGo(p *Pieces, fx, gx, x []Quad) {
	for i := range x {
		for l, v := range x[i] {
			c := &p[PieceOf(v)]
			t := math.Float64frombits(math.Float64bits(v)&(1<<pieceShift-1)|1023<<52) - pieceMid
			part := func(j int, s float64) float64 { return c[0][j] + s*(c[1][j]+s*(c[2][j]+s*c[3][j])) }
			gx[i][l] = part(2, t*t) + t*part(3, t*t)
			fx[i][l] = part(0, t*t) + t*part(1, t*t)
		}
	}
}
