// Package page tests the status page in headless Chromium, against a live
// group. Everything in it is behind the build tag tools.
package page
