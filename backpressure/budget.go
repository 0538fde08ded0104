package backpressure

// Budget is a number of bytes that several accounts share. An account that
// holds less than its small reserve is served even when the others have taken
// everything, so none can starve another, and one oversize item always fits.
type Budget struct {
	reserve  int64
	accounts []int64
	used     int64 // the sum of accounts
}

// NewBudget returns a budget whose accounts divide reserve bytes among them.
func NewBudget(accounts int, reserve int64) *Budget {
	return &Budget{reserve: max(reserve/int64(accounts), 1), accounts: make([]int64, accounts)}
}

// Add charges an account n bytes, or refunds them if n is negative.
func (b *Budget) Add(account int, n int64) {
	b.accounts[account] += n
	b.used += n
}

// Used is what all accounts hold together.
func (b *Budget) Used() int64 { return b.used }

// Room is how much more an account may take if all together are to stay
// within limit. Whoever has any room may take one item of any size.
func (b *Budget) Room(account int, limit int64) int64 {
	return max(limit-b.used, b.reserve-b.accounts[account], 0)
}
