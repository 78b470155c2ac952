package parquet

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"time"
	_ "time/tzdata" // so that a file reads alike on a machine with no zones of its own
)

// Parquet keeps a timestamp in UTC. Its zone is in the Arrow schema that pandas, polars
// and R store beside it, as a FlatBuffer. These are the slots of the tables that lead to it.
const (
	messageHeader = 2
	schemaFields  = 1
	fieldName     = 0
	fieldKind     = 2
	fieldType     = 3
	fieldChildren = 5
	timestampZone = 1

	timestampKind = 10 // the value at fieldKind
)

// An arrowTable is a table of that FlatBuffer. The zero one is empty. A damaged one panics, as the file's other parts do.
type arrowTable struct {
	buffer []byte
	start  int
}

// arrowFields returns the fields of a stored schema by name.
func arrowFields(schema string) (map[string]arrowTable, error) {
	message, err := base64.StdEncoding.DecodeString(schema)
	if err != nil {
		return nil, fmt.Errorf("the Arrow schema is damaged: %w", err)
	}
	if len(message) == 0 {
		return nil, nil
	}
	t := arrowTable{buffer: message}
	root := 4 // after the length
	if t.word(0) == -1 {
		root += 4 // which, since Arrow 0.15, a mark comes before
	}
	return t.follow(root).child(messageHeader).fields(schemaFields), nil
}

func (t arrowTable) word(at int) int { return int(int32(binary.LittleEndian.Uint32(t.buffer[at:]))) }

func (t arrowTable) follow(at int) arrowTable { return arrowTable{t.buffer, at + t.word(at)} }

// find returns where the value of a slot is, or 0 if it has none.
func (t arrowTable) find(slot int) int {
	if t.buffer == nil {
		return 0
	}
	index, at := t.buffer[t.start-t.word(t.start):], 4+2*slot // it starts with its size and the table's
	if at >= int(binary.LittleEndian.Uint16(index)) || binary.LittleEndian.Uint16(index[at:]) == 0 {
		return 0
	}
	return t.start + int(binary.LittleEndian.Uint16(index[at:]))
}

// child returns the table, list or text that a slot points to. The last two start with their length.
func (t arrowTable) child(slot int) arrowTable {
	if at := t.find(slot); at != 0 {
		return t.follow(at)
	}
	return arrowTable{}
}

func (t arrowTable) text(slot int) string {
	if text := t.child(slot); text.buffer != nil {
		return string(t.buffer[text.start+4:][:t.word(text.start)])
	}
	return ""
}

func (t arrowTable) fields(slot int) map[string]arrowTable {
	list, fields := t.child(slot), map[string]arrowTable{}
	for k := 1; list.buffer != nil && k <= t.word(list.start); k++ {
		field := t.follow(list.start + 4*k)
		fields[field.text(fieldName)] = field
	}
	return fields
}

// zone returns the time zone of a field, or "".
func (t arrowTable) zone() string {
	if at := t.find(fieldKind); at != 0 && t.buffer[at] == timestampKind {
		return t.child(fieldType).text(timestampZone)
	}
	return ""
}

// location returns the zone of a name or an offset. That of "" is UTC.
func location(zone string) (*time.Location, error) {
	if t, err := time.ParseInLocation("-07:00", zone, time.UTC); err == nil {
		return t.Location(), nil
	}
	return time.LoadLocation(zone)
}
