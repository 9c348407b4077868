package show

import (
	"encoding/json"
	"fmt"
)

// JSONLine prints a value as one line of JSON.
func (p *Printer) JSONLine(value any) error {
	line, err := json.Marshal(value)
	if err == nil {
		fmt.Fprintln(p.out, safeJSON(string(line)))
	}
	return err
}
