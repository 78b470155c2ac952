package cell

import (
	"fmt"
	"hash/fnv"
	"math"
	"math/big"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var decimal = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

// checkNumber compares Number with strconv, and Scan within a longer line with both.
func checkNumber(t *testing.T, text string) {
	t.Helper()
	want, err := strconv.ParseFloat(text, 64)
	valid := err == nil && decimal.MatchString(text)
	got, ok := Number([]byte(text), '.')
	if ok != valid || ok && math.Float64bits(got) != math.Float64bits(want) {
		t.Fatalf("Number(%q) = %v, %v; want %v, %v", text, got, ok, want, valid)
	}
	if valid {
		line := "7;" + strings.Replace(text, ".", ",", 1) + ";1234567890"
		if got, end := Scan([]byte(line), 2, ','); end != 2+len(text) || math.Float64bits(got) != math.Float64bits(want) {
			t.Fatalf("Scan(%q) = %v, %d; want %v", line, got, end, want)
		}
	}
}

func TestNumbersAreCorrectlyRounded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 20_000 {
		v := random.NormFloat64() * math.Pow10(random.IntN(50)-30)
		checkNumber(t, strconv.FormatFloat(v, "efg"[random.IntN(3)], random.IntN(24)-1, 64))

		// Just beside, or exactly on, the midpoint between two floats.
		v = math.Abs(random.NormFloat64()) * math.Pow10(random.IntN(28)-9)
		middle := new(big.Float).SetPrec(60).Add(big.NewFloat(v), big.NewFloat(math.Nextafter(v, math.Inf(1))))
		checkNumber(t, middle.Quo(middle, big.NewFloat(2)).Text('g', 19))
	}
}

func FuzzNumber(f *testing.F) {
	for _, text := range []string{
		"", "-", ".", "-0", "+.5", "5.", "1e", "1e+", "1e400", "1e-400", "0e999999999999", "1e00000000001", "0x10", "1_0", "inf", "NaN",
		"9007199254740993", "900719925474099.3e1", "18446744073709551616", "0.00000000000000000000000000000", "4.9e-324",
		"0.000000000000000000001234567890123456789", "00000000000000000000001", "1.7976931348623157e308", "12345678.12345678",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !strings.HasPrefix(text, "−") {
			checkNumber(t, text)
		}
	})
}

func TestHashIsAsDocumented(t *testing.T) {
	const buckets = 1_000_003
	want := map[int]float64{}
	for word, count := range map[string]float64{"free": 2, "café": 1, "2u": 1, "中": 1, "文": 3} {
		h := fnv.New64a()
		h.Write([]byte(word))
		want[int((h.Sum64()^h.Sum64()>>32)%buckets)] = count / 4
	}
	var got []int
	Hash([]byte("FREE café, free!! 2U中文文文"), buckets, func(bucket int, v float64) {
		if got = append(got, bucket); v != want[bucket] {
			t.Errorf("bucket %d has %v, want %v", bucket, v, want[bucket])
		}
	})
	if len(got) != len(want) || !slices.IsSorted(got) {
		t.Errorf("got the buckets %v, want those of %v in order", got, want)
	}
}

func TestNames(t *testing.T) {
	names := NewNames([]string{"sale_price", "x", "X", "a b", "a.b", "1"})
	for name, want := range map[string]int{"Sale Price": 0, "x": 1, "X": 2, "A-B": Ambiguous, "-1": Absent, "price": Absent} {
		if got := names.Find(name); got != want {
			t.Errorf("Find(%q) = %d, want %d", name, got, want)
		}
	}
	levels := NewLevels([]string{">50K", "Aa", "no", "yes"}, "maybe")
	for name, want := range map[string]int{">50K.": 0, "AA": Absent, "NO": 2, "Ｙｅｓ": 3, "Maybe": 4} {
		if got := levels.Find(name); got != want {
			t.Errorf("Find(%q) = %d, want %d", name, got, want)
		}
	}
}

// FuzzAmount checks that an amount is read back however it is written, and that any text gives a finite number or an error.
func FuzzAmount(f *testing.F) {
	f.Add(int64(-123456789), "($1,2)", byte(0))
	f.Add(int64(125000), "2024-02-29T01:02:03Z", byte(5))
	f.Fuzz(func(t *testing.T, cents int64, other string, flags byte) {
		n := Notation{Point: ".,"[flags&1]}
		mark := []string{",."[flags&1:][:1], "\u00a0", "'"}[flags>>1%3]
		sign, digits := "", fmt.Sprintf("%03d", uint64(cents)>>1)
		if cents < 0 {
			sign = "-"
		}
		whole := digits[:len(digits)-2]
		for k := len(whole) - 3; k > 0; k -= 3 {
			whole = whole[:k] + mark + whole[k:]
		}
		text := sign + "€" + whole + string(n.Point) + digits[len(digits)-2:]
		want, _ := strconv.ParseFloat(sign+digits+"e-2", 64)
		if got, _, err := n.Value([]byte(text), &Form{Unit: "€"}); err != nil || got != want {
			t.Errorf("%q gave %v, %v; want %v", text, got, err, want)
		}
		for _, form := range []Form{{}, {Unit: "%"}, {Unit: "$", Transform: "log"}, {Date: "2/1/06"}, {Date: time.TimeOnly}} {
			if v, gap, err := n.Value([]byte(other), &form); err == nil && !gap && !(math.Abs(v) <= math.MaxFloat64) {
				t.Errorf("%q gave %v", other, v)
			}
		}
	})
}

func TestIndexOfLevelsIsFreed(t *testing.T) {
	count := func() (n int) {
		for range derived.Range {
			n++
		}
		return n
	}
	levels := strings.Fields("a b c")
	first := shared(levels, "", NewLevels)
	if first != shared(levels, "", NewLevels) || shared(levels[:2], "", NewLevels).Find("c") >= 0 || count() != 2 {
		t.Fatalf("two lists have %d indexes, or the wrong ones", count())
	}
	runtime.KeepAlive(levels)
	for tries := 0; count() > 0; tries++ {
		if tries == 1000 {
			t.Fatal("an index outlives its list")
		}
		runtime.GC()
		time.Sleep(time.Millisecond)
	}
}
