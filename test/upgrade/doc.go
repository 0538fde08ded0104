// Package upgrade tests that today's binary opens what the last release stored,
// and shares a group with it. With the build tags kafka and history it builds
// that release from the repository's history. Without them it has only the
// samples in testdata.
package upgrade
