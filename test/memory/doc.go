// Package memory tests that the binary keeps to the memory bound of docs/guarantees.md.
package memory
