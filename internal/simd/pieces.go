package simd

import "math"

// Pieces holds four functions of x ≥ 0 as piecewise polynomials of degree 7.
// Element [i][k][f] is the coefficient of tᵏ for function f on piece i, where t
// runs over [−1/16, 1/16). Each octave from 2⁻¹¹² to 2¹⁶ has eight pieces of
// equal width. The first and the last piece take all that lies beyond them.
type Pieces [1026][8]Quad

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

// Evaluate replaces each x with the first function's value there, and writes the
// other three to y1, y2 and y3. Pass x for any of them that is not wanted.
func (p *Pieces) Evaluate(x, y1, y2, y3 []Quad) {
	evaluatePieces((*[1026][8]Quad)(p), x, y1[:len(x)], y2[:len(x)], y3[:len(x)])
}

func evaluatePiecesGo(p *[1026][8]Quad, x, y1, y2, y3 []Quad) {
	for i := range x {
		for l, v := range x[i] {
			piece := &p[PieceOf(v)]
			t := math.Float64frombits(math.Float64bits(v)&(1<<pieceShift-1)|1023<<52) - pieceMid
			var f0, f1, f2, f3 float64
			for k := len(piece) - 1; k >= 0; k-- {
				c := &piece[k]
				f0, f1, f2, f3 = f0*t+c[0], f1*t+c[1], f2*t+c[2], f3*t+c[3]
			}
			y3[i][l], y2[i][l], y1[i][l], x[i][l] = f3, f2, f1, f0
		}
	}
}
