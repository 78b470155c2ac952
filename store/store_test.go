package store_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/store"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func encoded(model any) []byte {
	var b bytes.Buffer
	return must(&b, store.Write(&b, model)).Bytes()
}

// fill gives every exported field under v a value of its own.
func fill(v reflect.Value, count *int) {
	*count++
	switch n := *count; v.Interface().(type) {
	case *mat.Dense:
		v.Set(reflect.ValueOf(mat.NewDense(2, 3, []float64{1, 2, 3, 4, 5, float64(n)})))
		return
	case *mat.SymDense:
		v.Set(reflect.ValueOf(mat.NewSymDense(2, []float64{1, 2, 2, float64(n)})))
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), count)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				fill(value, count)
			}
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0), count)
		fill(v.Index(1), count)
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for _, key := range []string{"Range", "Nested[0].Range"} {
			value := reflect.New(v.Type().Elem()).Elem()
			fill(value, count)
			v.SetMapIndex(reflect.ValueOf(key), value)
		}
	case reflect.String:
		v.SetString(fmt.Sprint(`å"crc32":"\ufffd`, *count))
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(-float64(*count) / 0.7).Convert(v.Type()))
	}
}

func filled[M any]() *M {
	var model *M
	fill(reflect.ValueOf(&model).Elem(), new(0))
	return model
}

func TestEveryFieldIsKept(t *testing.T) {
	for _, model := range []any{
		filled[sgd.LinearModel](), filled[sgd.NetworkModel](), filled[sgd.GeostatModel](),
		&sgd.LinearModel{Classes: []float64{}}, &sgd.NetworkModel{}, &sgd.GeostatModel{Range: math.Inf(1)},
	} {
		path := filepath.Join(t.TempDir(), "model")
		if err := store.Save(path, model); err != nil {
			t.Fatal(err)
		}
		if got, err := store.Load[any](path); err != nil || !reflect.DeepEqual(got, model) {
			t.Errorf("got %+v, %v\nwant %+v", got, err, model)
		}
	}

	view := mat.NewDense(2, 3, []float64{1, 2, 3, 4, 5, 6}).Slice(0, 2, 1, 3).(*mat.Dense)
	got := must(store.Read[*sgd.LinearModel](bytes.NewReader(encoded(&sgd.LinearModel{Coef: view, Result: &sgd.Result{Gap: math.NaN()}}))))
	if !mat.Equal(got.Coef, view) || !math.IsNaN(got.Result.Gap) {
		t.Errorf("got %v and a gap of %v", got.Coef, got.Result.Gap)
	}
}

func TestAnyDamageIsAnError(t *testing.T) {
	whole := encoded(filled[sgd.LinearModel]())
	for i := range whole {
		if _, err := store.Read[any](bytes.NewReader(whole[:i])); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Fatalf("cut at byte %d: %v", i, err)
		}
		changed := bytes.Clone(whole)
		changed[i] ^= 1 << (i % 8)
		if _, err := store.Read[any](bytes.NewReader(changed)); err == nil {
			t.Fatalf("a change in byte %d gave no error", i)
		}
	}
}

// signed returns the file with the checksum that docs/saving.md describes.
func signed(file []byte) []byte {
	before, after, ok := bytes.Cut(file, []byte(`"crc32":"`))
	if !ok || len(after) < 8 {
		return file
	}
	sum := crc32.ChecksumIEEE(fmt.Appendf(nil, `%s"crc32":"%s`, before, after[8:]))
	return fmt.Appendf(nil, `%s"crc32":"%08x%s`, before, sum, after[8:])
}

func TestErrorsNameTheCause(t *testing.T) {
	whole := encoded(filled[sgd.LinearModel]())
	read := func(old, new string) error {
		_, err := store.Read[any](bytes.NewReader(signed(bytes.Replace(whole, []byte(old), []byte(new), 1))))
		return err
	}
	_, wrongType := store.Read[*sgd.NetworkModel](bytes.NewReader(whole))
	_, text := store.Read[any](strings.NewReader("x,y\n1,2\n3,4\n"))
	dir := t.TempDir()
	for want, err := range map[string]error{
		"version 3":                         read(`"version":"1"`, `"version":"3"`),
		"another program's":                 read(`"format":"sgd"`, `"format":"tf2"`),
		`"forest", which is not a model`:    read(`"kind":"linear"`, `"kind":"forest"`),
		`"Coeg", which this release`:        read(`"Coef"`, `"Coeg"`),
		`unknown field "fall"`:              read(`\"fill\"`, `\"fall\"`),
		`"Coef" is wrong: it is I64`:        read(`"Coef":{"dtype":"F64"`, `"Coef":{"dtype":"I64"`),
		"holds a *sgd.LinearModel, not a":   wrongType,
		"not a safetensors file":            text,
		"a sgd.Logistic is not":             store.Write(nil, sgd.Logistic{}),
		"is nil":                            store.Write(nil, (*sgd.LinearModel)(nil)),
		"not UTF-8":                         store.Write(nil, &sgd.LinearModel{Schema: &sgd.Schema{Target: "\xe5"}}),
		"not a regular file":                store.Save(dir, &sgd.LinearModel{}),
		filepath.Join(dir, "absent", "new"): store.Save(filepath.Join(dir, "absent", "new"), &sgd.LinearModel{}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// FuzzRead mends the checksum, so that the damage reaches the model and its predictions.
func FuzzRead(f *testing.F) {
	for _, path := range must(filepath.Glob("../testdata/saved/*.safetensors")) {
		f.Add(must(os.ReadFile(path)))
	}
	f.Add(encoded(filled[sgd.GeostatModel]()))
	f.Fuzz(func(t *testing.T, file []byte) {
		model, err := store.Read[any](bytes.NewReader(signed(file)))
		if err != nil {
			return
		}
		once := encoded(model)
		if twice := encoded(must(store.Read[any](bytes.NewReader(once)))); !bytes.Equal(once, twice) {
			t.Error("saving and loading changed the model")
		}
		predict(model) // any error will do, but not a panic
	})
}

func TestReadGoesNoFartherThanTheHeaderSays(t *testing.T) {
	const header = `{"w":{"dtype":"U8","shape":[2000000000],"data_offsets":[0,2000000000]}}`
	foreign := append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)
	for want, start := range map[string][]byte{"another program": foreign, "corrupt": encoded(filled[sgd.LinearModel]())} {
		rest := bytes.NewReader(make([]byte, 1000))
		_, err := store.Read[any](io.MultiReader(bytes.NewReader(start), rest))
		if !strings.Contains(fmt.Sprint(err), want) || rest.Len() < 999 {
			t.Errorf("got %v with %d bytes left, want an error with %q", err, rest.Len(), want)
		}
	}
}

func TestTensorsShareNoMemory(t *testing.T) {
	view := mat.NewDense(2, 3, []float64{1, 2, 9, 3, 4, 9}).Slice(0, 2, 0, 2).(*mat.Dense)
	file := encoded(&sgd.LinearModel{Coef: view, Classes: []float64{5, 6}, Intercept: []float64{7, 8}})
	for _, r := range []io.Reader{bytes.NewBuffer(file), iotest.OneByteReader(bytes.NewReader(bytes.Clone(file)))} {
		model := must(store.Read[*sgd.LinearModel](r))
		clear(file)
		model.Classes = append(model.Classes, 0) // which the weights follow in the file
		if !mat.Equal(model.Coef, view) || !slices.Equal(model.Intercept, []float64{7, 8}) {
			t.Errorf("got %v and %v", model.Coef, model.Intercept)
		}
	}
}
