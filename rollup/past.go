package rollup

// HavePast reports whether the feeds' rows depend on events from before their windows, as with count_new.
func (f *Feeds) HavePast() bool {
	_, past := f.cube.foldsOf(func(int) bool { return true })
	return past != nil
}

// MayHaveEvents is false only if the table has no event for a feed, at any time.
func (f *Feeds) MayHaveEvents(id FeedID) bool {
	if hasAny := f.view.state.NextRow > 0; !hasAny || !f.isPerTenant(id.Cuboid) {
		return hasAny
	}
	known, err := f.tenantKey().find(id.Tenant)
	return err != nil || len(known) > 0
}
