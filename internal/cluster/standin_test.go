package cluster

import (
	"os"
	"strings"
	"testing"
	"time"
)

func init() { forsakenAfter = 9 * time.Second }

func TestAnotherNodeStandsInForOneThatHasKafkaButNotNATS(t *testing.T) {
	s := newSite(t)
	cutOff, other := s.pair(salesFile)
	other.expect("40 11110")
	cutOff.conn.Close()
	s.until("the other to hold every slice", func() bool { return len(other.slices()) == 3 })
	s.broker.Produce("orders", 1, sale(40, 5))
	other.expect("41 11115")
	equal(t, "Kafka still assigns slices to the first", len(cutOff.group.Places()) > 0, true)
	cutOff.leave() // first, or the other would wait to hand its slices over
}

func TestANodeThatCannotDownloadASliceLeavesItWithItsOwner(t *testing.T) {
	s := newSite(t)
	owner := s.join(salesFile)
	owner.expect("40 11110")
	broken := s.start(salesFile)
	for _, index := range []string{"0", "1", "2"} { // a file where each directory should be
		must(t, os.WriteFile(broken.config.Dir+"/"+index, nil, 0o600))
	}
	s.until("the download to fail", func() bool {
		err := broken.Serving()
		return err != nil && strings.Contains(err.Error(), "not a directory")
	})
	equal(t, "slices that the owner has", len(owner.slices()), 3)
	broken.expect("40 11110")
}
