package cell

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
)

// Number returns the finite decimal number that is all of text, correctly
// rounded. Its decimal mark is point, and its minus sign may be typographic.
func Number(text []byte, point byte) (float64, bool) {
	if rest, ok := bytes.CutPrefix(text, []byte("−")); ok {
		text = append([]byte{'-'}, rest...)
	}
	v, end := Scan(text, 0, point)
	return v, end == len(text)
}

// Scan reads the finite decimal number that starts at s[i], and returns it,
// correctly rounded, with the index after it. That index is -1 if there is none.
// It exists because it is 2 to 3 times as fast as strconv.ParseFloat.
func Scan(s []byte, i int, point byte) (v float64, end int) {
	start := i
	var sign uint64
	if uint(i) < uint(len(s)) {
		var skip int
		if s[i] == '-' {
			sign = 1
		}
		if s[i] == '+' {
			skip = 1
		}
		i += skip | int(sign)
	}
	first := i
	mantissa, k := uint64(0), 8 // k is less than 8 once the digits have ended
	if i+8 <= len(s) {
		mantissa, k = eightDigits(s[i : i+8])
		i += k
	}
	if k == 8 {
		mantissa, i = digits(s, i, mantissa)
	}
	count, exponent := i-first, 0
	if uint(i) < uint(len(s)) && s[i] == point {
		i++
		fraction, k := i, 8
		for k == 8 && i+8 <= len(s) {
			var n uint64
			n, k = eightDigits(s[i : i+8])
			mantissa = mantissa*places[k] + n
			i += k
		}
		if k == 8 {
			mantissa, i = digits(s, i, mantissa)
		}
		count += i - fraction
		exponent = fraction - i
	}
	if count == 0 {
		return 0, -1
	}
	for k := first; count > maxDigits && (s[k] == '0' || s[k] == point); k++ { // leading zeros take no room
		if s[k] == '0' {
			count--
		}
	}
	if uint(i) < uint(len(s)) && s[i]|0x20 == 'e' {
		var power int
		power, i = scanPower(s, i+1)
		if i < 0 {
			return 0, -1
		}
		exponent += power
	}
	switch {
	case count > maxDigits:
		return general(s, start, i, point)
	case mantissa < exactLimit && uint(-exponent) < uint(len(tens)): // both exact, so one rounding
		v = float64(int64(mantissa)) / tens[-exponent]
	case mantissa < exactLimit && uint(exponent) < uint(len(tens)):
		v = float64(int64(mantissa)) * tens[exponent]
	case mantissa > 0 && uint(-exponent) < uint(len(fives)):
		v = divide(mantissa, -exponent)
	default:
		return general(s, start, i, point)
	}
	return math.Float64frombits(math.Float64bits(v) | sign<<63), i
}

const (
	maxDigits  = 19      // so many decimal digits always fit in a uint64
	exactLimit = 1 << 53 // a float64 holds every integer below it
)

// The powers of ten that a float64 holds exactly, and of five that a uint64 does.
var tens, fives = powers[float64](10, 23), powers[uint64](5, 28)

func powers[T float64 | uint64](base T, n int) []T {
	p := []T{1}
	for len(p) < n {
		p = append(p, base*p[len(p)-1])
	}
	return p
}

// digits appends the digits from s[i] on to n.
func digits(s []byte, i int, n uint64) (uint64, int) {
	for ; uint(i) < uint(len(s)) && s[i]-'0' < 10; i++ {
		n = 10*n + uint64(s[i]-'0')
	}
	return n, i
}

// eightDigits returns the number that the digits at the start of eight bytes
// spell, and how many they are, without a branch that depends on that.
func eightDigits(b []byte) (n uint64, count int) {
	const ones = 0x0101010101010101
	n = binary.LittleEndian.Uint64(b) ^ '0'*ones
	count = bits.TrailingZeros64(((n+0x76*ones)|n)&(0x80*ones)) >> 3
	n = n * lifts[count] >> 8 & 0x00ff00ff00ff00ff
	n = n * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return n * (10000<<32 + 1) >> 32, count
}

// lifts[k] moves k digits to the top of a word, and joins them in pairs.
var lifts = func() (lifts [9]uint64) {
	for k := range lifts {
		lifts[k] = (10<<8 + 1) << (64 - 8*k)
	}
	return lifts
}()

var places = [9]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// scanPower reads the signed integer after an 'e'. A long one is made huge, which
// leaves it to general.
func scanPower(s []byte, i int) (power, end int) {
	const longest, huge = 8, 1e9 // digits, and a power beyond them that fits any int
	sign := 1
	if i < len(s) && s[i] == '-' {
		sign, i = -1, i+1
	} else if i < len(s) && s[i] == '+' {
		i++
	}
	n, end := digits(s, i, 0)
	if end == i {
		return 0, -1
	}
	if end-i > longest {
		n = huge
	}
	return sign * int(n), end
}

// divide returns m/10ᵏ. The quotient by 5ᵏ is taken to 62 bits or more, and its
// last bit marks a remainder, so the conversion rounds as the exact value would.
func divide(m uint64, k int) float64 {
	up, down := bits.LeadingZeros64(m), bits.LeadingZeros64(fives[k])
	m <<= up
	q, r := bits.Div64(m>>2, m<<62, fives[k]<<down)
	scale := math.Float64frombits(uint64(1023+down-up-62-k) << 52)
	return float64(int64(q|min(r, 1))) * scale
}

func general(s []byte, start, end int, point byte) (float64, int) {
	text := s[start:end]
	if point != '.' {
		text = bytes.Replace(text, []byte{point}, []byte{'.'}, 1)
	}
	v, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		return 0, -1
	}
	return v, end
}
