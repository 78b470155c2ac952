package parquet

import (
	"fmt"
	"math/big"
	"strconv"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/sgd/sgd/dataset"
)

// cellReader returns the function that reads values of a type, by their meaning if it has one.
// Timestamps go by the clock of the zone.
func cellReader(t parquet.Type, zone string) func(parquet.Value) dataset.Cell {
	var meaning any
	if logical := t.LogicalType(); logical != nil {
		meaning = logical.Value
	}
	switch meaning := meaning.(type) {
	case *format.DateType:
		return func(v parquet.Value) dataset.Cell { return dataset.Time(day(int(v.Int32()))) }
	case *format.TimestampType:
		place, err := location(zone)
		if err != nil {
			return func(parquet.Value) dataset.Cell {
				return dataset.Unreadable(fmt.Sprintf("has the unknown time zone %q", zone))
			}
		}
		return func(v parquet.Value) dataset.Cell { return dataset.Time(instant(v, meaning.Unit).In(place)) }
	case *format.TimeType:
		return func(v parquet.Value) dataset.Cell {
			return dataset.String(instant(v, meaning.Unit).Format("15:04:05.999999999"))
		}
	case *format.DecimalType:
		return decimalReader(meaning.Scale)
	case *format.UUIDType:
		return func(v parquet.Value) dataset.Cell {
			b := v.ByteArray()
			return dataset.String(fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:]))
		}
	case *format.Float16Type:
		return func(parquet.Value) dataset.Cell { return dataset.Unreadable("holds float16, which is not supported") }
	case *format.IntType:
		if !meaning.IsSigned {
			return unsigned
		}
	}
	return plain
}

func plain(v parquet.Value) dataset.Cell {
	const julianDayOf1970 = 2440588
	switch v.Kind() {
	case parquet.Boolean:
		return dataset.Bool(v.Boolean())
	case parquet.Int32, parquet.Int64:
		return dataset.Int(integer(v))
	case parquet.Float:
		return dataset.Float(float64(v.Float()))
	case parquet.Double:
		return dataset.Float(v.Double())
	case parquet.Int96: // Spark's timestamp: nanoseconds, and then a Julian day
		words := v.Int96()
		return dataset.Time(day(int(words[2]) - julianDayOf1970).Add(time.Duration(words[1])<<32 | time.Duration(words[0])))
	}
	return dataset.String(string(v.ByteArray()))
}

func integer(v parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

func unsigned(v parquet.Value) dataset.Cell {
	if v.Kind() == parquet.Int32 {
		return dataset.Uint(uint64(v.Uint32()))
	}
	return dataset.Uint(v.Uint64())
}

// day returns the date so many days after the start of 1970.
func day(n int) time.Time { return time.Date(1970, 1, 1+n, 0, 0, 0, 0, time.UTC) }

func instant(v parquet.Value, unit format.TimeUnit) time.Time {
	switch unit.Value.(type) {
	case *format.MilliSeconds:
		return time.UnixMilli(integer(v)).UTC()
	case *format.MicroSeconds:
		return time.UnixMicro(integer(v)).UTC()
	}
	return time.Unix(0, integer(v)).UTC()
}

// decimalReader reads integers that are to be divided by 10 to the scale. Whole ones keep all their digits, as IDs must.
func decimalReader(scale int32) func(parquet.Value) dataset.Cell {
	return func(v parquet.Value) dataset.Cell {
		n := new(big.Int)
		if v.Kind() == parquet.Int32 || v.Kind() == parquet.Int64 {
			n.SetInt64(integer(v))
		} else if b := v.ByteArray(); len(b) > 0 { // big-endian, in two's complement
			n.SetBytes(b)
			n.Sub(n, new(big.Int).Lsh(big.NewInt(int64(b[0]>>7)), uint(8*len(b))))
		}
		if scale == 0 {
			return dataset.String(n.String())
		}
		x, _ := strconv.ParseFloat(fmt.Sprintf("%ve%d", n, -scale), 64) // out of range is infinite, and refused
		return dataset.Float(x)
	}
}
