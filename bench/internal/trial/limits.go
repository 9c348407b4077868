package trial

import (
	"cmp"
	"fmt"
)

// InRange refuses a flag's value that is outside its limits, or not a number.
func InRange[T cmp.Ordered](flag string, value, least, most T) error {
	if value >= least && value <= most {
		return nil
	}
	return fmt.Errorf("--%s is %v; it must be from %v to %v", flag, value, least, most)
}
