// Package adopt tests the keyfan binary by following docs/migration.md.
package adopt
