package freeport

import (
	"net"
	"os/exec"
	"sync"
	"testing"
)

func TestEachAddressIsNewAndFreeWhileChildrenStart(t *testing.T) {
	var children sync.WaitGroup
	defer children.Wait()
	children.Go(func() {
		for range 50 {
			_ = exec.Command("true").Run()
		}
	})
	seen := map[string]bool{}
	for range 500 {
		addr := Addr()
		if seen[addr] {
			t.Fatalf("%s came twice", addr)
		}
		seen[addr] = true
		l, err := net.Listen("tcp", addr)
		if err != nil {
			t.Fatal(err)
		}
		_ = l.Close()
	}
}
