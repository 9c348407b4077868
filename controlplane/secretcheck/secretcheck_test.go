package secretcheck

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestMistakesAreRefusedWithTheirCause(t *testing.T) {
	for want, texts := range map[string][]string{
		"ends with a line break": {"hush\n", "hush\r\n", "hush\r"},
		"has white space":        {" hush", "hush ", "hush\t", "hush\u00a0", "\nhush"},
		"has a byte order mark":  {"\ufeffhush"},
		"has the invisible":      {"hush\u200b", "hush\nhush", "hush\x00", "\u200ehush"},
		"has quotes":             {`"hush"`, `'hush'`, "“hush”"},
		"has the form NAME=":     {"STRIPE_SECRET=hush", "export API_KEY=hush"},
		"names a variable": {
			"${HUSH}", "${hush:-x}", "${{ secrets.HUSH }}", "$HUSH", "$HUSH_2", "$(HUSH)", "$(cat hush.txt)", "$env:hush", "%HUSH%",
			"{{ .Values.hush }}", "<%= ENV['HUSH'] %>", "{env: HUSH}", "{file: hush.txt}", "user:${HUSH}", "whsec_$HUSH", "Bearer $HUSH",
		},
	} {
		for _, text := range texts {
			if err := Secret(text); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(strings.ToLower(err.Error()), "hush") {
				t.Errorf("%q: %v, want %s", text, err, want)
			}
			if want == "names a variable" && !MayBePlaceholder(text) {
				t.Errorf("%q is not suspected", text)
			}
		}
	}
}

func TestRealSecretsPass(t *testing.T) {
	for _, text := range []string{"pa$$word", "$2b$10$N9qo8uLOickgx2ZMRZoMye", "$ecretP4ss", "100%SURE", "correct horse battery", "QUJD_REVG==", "a${b", "pässwörd"} {
		if err := Secret(text); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
	// This is what a password manager makes.
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!@#$%^&*"
	random, refused := rand.New(rand.NewPCG(1, 2)), 0
	for range 20_000 {
		password := make([]byte, 24)
		for i := range password {
			password[i] = alphabet[random.IntN(len(alphabet))]
		}
		if Secret(string(password)) != nil {
			refused++
		}
	}
	if refused > 0 {
		t.Errorf("%d random passwords were refused", refused)
	}
}

func TestURLsAndHeaders(t *testing.T) {
	for text, refused := range map[string]bool{
		"https://a.test/services/${TOKEN}":             true,
		"https://user:$PASSWORD@a.test/":               true,
		"https://a.test/?key=%API_KEY%&b=1":            true,
		"https://a.test/{{ token }}/send":              true,
		"https://a.test/hook\u200b":                    true,
		"https://a.test/$batch?$filter=a&sp=%2Frun%2F": false,
		"https://a.test/%C3%A9%E2%80%ACD%20":           false,
	} {
		if err := URL(text); (err != nil) != refused || !refused && MayBePlaceholder(text) {
			t.Errorf("%q: %v", text, err)
		}
	}
	for line, refused := range map[string]bool{
		"Authorization:Bearer ${TOKEN}":  true,
		"X-Api-Key:{{ .Key }}":           true,
		"X-Api-Key:abc\u00a0":            true,
		"X-Team:$TEAM_NAME":              true,
		"X-Team:\ufeffweb":               true,
		"Authorization: Bearer a$b ":     false,
		"X-Title:Order {{.id}} costs $5": false,
		`If-Match:"abc"`:                 false,
	} {
		name, value, _ := strings.Cut(line, ":")
		if err := Header(name, value); (err != nil) != refused {
			t.Errorf("%q: %v", line, err)
		}
	}
}
