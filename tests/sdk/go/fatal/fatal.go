// Package fatal ends a test program at its first error.
package fatal

import "log"

func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Must[T any](value T, err error) T {
	Check(err)
	return value
}
