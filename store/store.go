// Package store saves models and checkpoints as safetensors files, which Python
// can read too. A file carries a version and a checksum, and opens in every later
// release.
//
//	err := store.Save("model.safetensors", model)
//	model, err := store.Load[*sgd.LinearModel]("model.safetensors")
package store

import (
	"fmt"
	"io"
	"os"
	"reflect"
	"strconv"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/atomicfile"
)

// kinds names each type of model in a file.
var kinds = map[string]reflect.Type{
	"linear":  reflect.TypeFor[*sgd.LinearModel](),
	"network": reflect.TypeFor[*sgd.NetworkModel](),
	"geostat": reflect.TypeFor[*sgd.GeostatModel](),
}

// Save writes a *sgd.LinearModel, *sgd.NetworkModel or *sgd.GeostatModel, with its
// schema and its result, to the file at path. On Unix that is atomic: if it fails,
// or the process is killed, any old file is left whole.
func Save(path string, model any) error {
	p, err := encodeModel(model)
	if err == nil {
		err = atomicfile.Replace(path, p...)
	}
	return wrap("saving "+path, err)
}

// Write is Save for a stream of bytes.
func Write(w io.Writer, model any) error {
	p, err := encodeModel(model)
	if err == nil {
		err = p.writeTo(w)
	}
	return wrap("writing a model", err)
}

// Load returns the model in the file at path, which has every number of the one that was saved.
// M is its type or, if that is not known, an interface such as any.
func Load[M any](path string) (model M, err error) {
	r, err := os.Open(path)
	if err == nil {
		defer r.Close()
		model, err = decodeModel[M](r)
	}
	return model, wrap("loading "+path, err)
}

// Read is Load for a stream of bytes, which it reads to the end.
func Read[M any](r io.Reader) (M, error) {
	model, err := decodeModel[M](r)
	return model, wrap("reading a model", err)
}

func encodeModel(model any) (pieces, error) {
	for kind, t := range kinds {
		if reflect.TypeOf(model) != t {
			continue
		}
		v := reflect.ValueOf(model)
		if v.IsNil() {
			return nil, fmt.Errorf("the %v is nil", t)
		}
		f := newFile(kind)
		if err := f.put("", v); err != nil {
			return nil, err
		}
		return f.encode()
	}
	return nil, fmt.Errorf("a %T is not a *sgd.LinearModel, *sgd.NetworkModel or *sgd.GeostatModel", model)
}

func decodeModel[M any](r io.Reader) (none M, err error) {
	f, err := readFile(r)
	if err != nil {
		return none, err
	}
	t, ok := kinds[f.kind]
	if !ok {
		return none, fmt.Errorf("the file holds a %.40q, which is not a model that this release knows", f.kind)
	}
	v := reflect.New(t.Elem())
	model, ok := v.Interface().(M)
	if !ok {
		return none, fmt.Errorf("the file holds a %v, not a %v", t, reflect.TypeFor[M]())
	}
	if err := f.take("", v.Elem()); err != nil {
		return none, err
	}
	if unread := f.entries(); len(unread) > 0 {
		return none, fmt.Errorf("the file has the entry %.80s, which this release does not know; use a newer one",
			strconv.Quote(unread[0]))
	}
	return model, nil
}

func wrap(doing string, err error) error {
	if err != nil {
		return fmt.Errorf("store: %s: %w", doing, err)
	}
	return nil
}
