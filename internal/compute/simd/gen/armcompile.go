package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/reg"
)

// compileArm takes the flow of control from avo, and does itself what depends on the registers and the encoding.
func compileArm(f *ir.File) error {
	return pass.Concat(
		pass.FunctionPass(pass.PruneJumpToFollowingLabel),
		pass.FunctionPass(pass.PruneDanglingLabels),
		pass.FunctionPass(pass.LabelTarget),
		pass.FunctionPass(pass.CFG),
		pass.FunctionPass(pruneUnused),
		pass.FunctionPass(allocate),
		pass.Func(encode),
		pass.Func(pass.IncludeTextFlagHeader),
	).Execute(f)
}

func removeIf(f *ir.Function, needless func(i *ir.Instruction) bool) {
	f.Nodes = slices.DeleteFunc(f.Nodes, func(node ir.Node) bool {
		i, ok := node.(*ir.Instruction)
		return ok && needless(i)
	})
}

// pruneUnused finds the registers that are live after each instruction, and removes the instructions
// whose results nothing needs, such as those for the upper half of a short tail.
func pruneUnused(f *ir.Function) error {
	code := f.Instructions()
	for _, i := range code {
		i.LiveIn, i.LiveOut = reg.NewEmptyMaskSet(), reg.NewEmptyMaskSet()
	}
	for changed := true; changed; {
		changed = false
		for _, i := range slices.Backward(code) {
			for _, next := range i.Succ {
				i.LiveOut.Update(next.LiveIn)
			}
			changed = i.LiveIn.Update(i.LiveOut.Difference(setOf(i.OutputRegisters()))) || changed
			if !isUnused(i) {
				changed = i.LiveIn.Update(setOf(i.InputRegisters())) || changed
			}
		}
	}
	removeIf(f, isUnused)
	return nil
}

// setOf counts each register as a whole, whatever part of it is named.
func setOf(registers []reg.Register) reg.MaskSet {
	set := reg.NewEmptyMaskSet()
	for _, r := range registers {
		set.Add(r.ID(), 1)
	}
	return set
}

func isUnused(i *ir.Instruction) bool {
	hasEffect := len(i.Outputs) == 0 || strings.HasPrefix(i.Opcode, "adds") || strings.HasPrefix(i.Opcode, "subs")
	return !hasEffect && !slices.ContainsFunc(i.OutputRegisters(), func(r reg.Register) bool { return i.LiveOut[r.ID()] != 0 })
}

func isCopy(i *ir.Instruction) bool { return i.Opcode == copyInteger || i.Opcode == copyVector }

// usable reports whether a kernel may have the register. R18 is the platform's, and those from R27 on are Go's.
func usable(kind reg.Kind, number int) bool {
	if kind == reg.KindGP {
		return number != 18 && number < 27
	}
	return number < 32
}

// A group is some virtual registers that will share a real one.
type group struct {
	members   []reg.ID
	conflicts []reg.ID // the registers that must not share it
	number    int      // negative until chosen
}

// allocate colours the graph of conflicts, after Chaitin, and writes the numbers into the forms.
// The two ends of a copy share a register unless they conflict, and the copy then goes.
func allocate(f *ir.Function) error {
	groups := conflicts(f)
	for _, i := range f.Instructions() {
		if isCopy(i) {
			coalesce(groups, groups[i.Registers()[0].ID()], groups[i.Registers()[1].ID()])
		}
	}
	for _, i := range f.Instructions() {
		for _, r := range i.Registers() {
			g := groups[r.ID()]
			if g.number < 0 {
				g.number = g.firstFree(groups, r.Kind())
			}
			if g.number < 0 {
				return fmt.Errorf("%s keeps too many registers live", f.Name)
			}
		}
	}
	removeIf(f, func(i *ir.Instruction) bool {
		r := i.Registers()
		return isCopy(i) && groups[r[0].ID()].number == groups[r[1].ID()].number
	})
	for _, i := range f.Instructions() {
		for _, r := range i.Registers() {
			i.Opcode = strings.Replace(i.Opcode, "?", strconv.Itoa(groups[r.ID()].number), 1)
		}
		i.Operands = nil
	}
	return nil
}

// conflicts gives each register a group of its own. An output conflicts with the other outputs and with
// whatever is live after it, unless that is what it copies.
func conflicts(f *ir.Function) map[reg.ID]*group {
	groups := map[reg.ID]*group{}
	for _, i := range f.Instructions() {
		for _, r := range i.Registers() {
			groups[r.ID()] = &group{members: []reg.ID{r.ID()}, number: -1}
		}
	}
	for _, i := range f.Instructions() {
		live := setOf(i.OutputRegisters())
		live.Update(i.LiveOut)
		if isCopy(i) {
			delete(live, i.InputRegisters()[0].ID())
		}
		for _, r := range i.OutputRegisters() {
			for other := range live.OfKind(r.Kind()) {
				if own := r.ID(); own != other {
					groups[own].conflicts = append(groups[own].conflicts, other)
					groups[other].conflicts = append(groups[other].conflicts, own)
				}
			}
		}
	}
	return groups
}

// coalesce merges b into a, unless they conflict.
func coalesce(groups map[reg.ID]*group, a, b *group) {
	if a == b || slices.ContainsFunc(a.conflicts, func(id reg.ID) bool { return groups[id] == b }) {
		return
	}
	a.members, a.conflicts = append(a.members, b.members...), append(a.conflicts, b.conflicts...)
	for _, id := range b.members {
		groups[id] = a
	}
}

// firstFree returns the lowest number that the group can have, or −1.
func (g *group) firstFree(groups map[reg.ID]*group, kind reg.Kind) int {
	for number := range 32 {
		taken := slices.ContainsFunc(g.conflicts, func(id reg.ID) bool { return groups[id].number == number })
		if usable(kind, number) && !taken {
			return number
		}
	}
	return -1
}

var encoding = regexp.MustCompile(`encoding: \[0x(..),0x(..),0x(..),0x(..)\]`)

// encode turns the instructions in Arm's syntax, many of which Go's assembler lacks, into the words that llvm-mc gives.
func encode(f *ir.File) error {
	var foreign []*ir.Instruction
	var source strings.Builder
	for _, function := range f.Functions() {
		for _, i := range function.Instructions() {
			if unicode.IsLower(rune(i.Opcode[0])) {
				foreign = append(foreign, i)
				fmt.Fprintln(&source, i.Opcode)
			}
		}
	}
	llvm := exec.Command("llvm-mc", "-triple=aarch64", "-show-encoding")
	llvm.Stdin, llvm.Stderr = strings.NewReader(source.String()), os.Stderr
	listing, err := llvm.Output()
	if err != nil {
		return fmt.Errorf("llvm-mc: %w", err)
	}
	words := encoding.FindAllSubmatch(listing, -1)
	if len(words) != len(foreign) {
		return fmt.Errorf("llvm-mc gave %d words for %d instructions", len(words), len(foreign))
	}
	for k, b := range words {
		foreign[k].Opcode = fmt.Sprintf("WORD $0x%s%s%s%s // %s", b[4], b[3], b[2], b[1], foreign[k].Opcode)
	}
	return nil
}
