package configfile

import (
	"fmt"
	"strings"
	"testing"
)

func TestAVariablesNameNeverBecomesACredential(t *testing.T) {
	places := []string{
		"endpoints:\n- secret: %s", "endpoints:\n- url: %s", "endpoints:\n- headers:\n    X-Any: %s",
		"endpoints:\n- oauth2:\n    client_secret: %s", "endpoints:\n- oauth2:\n    client_id: %s", "endpoints:\n- oauth2:\n    token_url: %s",
		"endpoints:\n- tls:\n    client_key: %s", "channels:\n- headers:\n    X-Any: %s",
		"channels:\n- verification:\n    secrets:\n    - %s", "channels:\n- verification:\n    verify_token: %s",
	}
	for _, value := range []string{
		`${HUSH}`, `"${HUSH}"`, `'${HUSH:-x}'`, `$HUSH`, `"$HUSH"`, `$hush`, `$(HUSH)`, `"%HUSH%"`, `"%hush%"`, `"{{ .Hush }}"`, `"${{ secrets.HUSH }}"`,
		`"{env: HUSH}"`, `'{file: hush.txt}'`, `$env:HUSH`, `"#{HUSH}#"`, `Bearer $HUSH`, `"Bearer {env: HUSH}"`, `"x${HUSH}x"`,
		`https://a.test/hook/$HUSH`, `"https://$HUSH_HOST/hook"`, `$HUSH_BASE/hook`, `"$HUSH "`, ">\n        $HUSH\n",
	} {
		for _, place := range places {
			content := fmt.Sprintf(place, value)
			if _, err := read(content); err == nil || !strings.Contains(err.Error(), "looks like a variable") || strings.Contains(strings.ToLower(err.Error()), "hush") {
				t.Errorf("%q: %v", content, err)
			}
		}
	}
}

func TestTextWithADollarSignStaysPossible(t *testing.T) {
	t.Setenv("HOOKWHEEL_TEST_SECRET", "\ufeff$from_a_variable\r\n")
	wantConfig(t, "credentials", `
endpoints:
- secret: {text: $ecretPassword1234}
  url: https://a.test/$batch?$filter=a
  headers: {X-Hash: $2b$10$abc, X-Title: {text: "{{.title}}"}}
  oauth2: {client_secret: {env: HOOKWHEEL_TEST_SECRET}, client_id: pa$$word}
  event_types: [$pageview]
  transform: "f = `+"`${x}`"+`"
`, `{"endpoints": [{"secret": "$ecretPassword1234", "url": "https://a.test/$batch?$filter=a",
 "headers": {"X-Hash": "$2b$10$abc", "X-Title": "{{.title}}"}, "oauth2": {"clientSecret": "$from_a_variable", "clientId": "pa$$word"},
 "eventTypes": ["$pageview"], "transform": "f = `+"`${x}`"+`"}]}`)
}
