package trial

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// InRange refuses a flag's value that is outside its limits, or not a number.
func InRange[T cmp.Ordered](flag string, value, least, most T) error {
	if value >= least && value <= most {
		return nil
	}
	return fmt.Errorf("--%s is %v; it must be from %v to %v", flag, value, least, most)
}

// Among refuses a flag's values unless each is one of the choices.
func Among(flag string, values, choices []string) error {
	for _, value := range values {
		if !slices.Contains(choices, value) {
			return fmt.Errorf("--%s has %q; choose from %s", flag, value, strings.Join(choices, ", "))
		}
	}
	return nil
}
