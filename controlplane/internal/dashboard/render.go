package dashboard

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"html/template"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"reflect"
	"strings"
	"sync"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/controlplane/internal/dashboard/form"
	"github.com/hookwheel/hookwheel/controlplane/internal/dashboard/payload"
	"github.com/hookwheel/hookwheel/controlplane/internal/dashboard/words"
)

//go:embed templates static
var files embed.FS

// views give each page's templates, by the name of its file. A page is parsed when it is first shown.
type views map[string]func() *template.Template

func newViews() views {
	shared := sync.OnceValue(func() *template.Template {
		return template.Must(template.New("").Funcs(functions()).ParseFS(files, "templates/*.html"))
	})
	all := make(views)
	for _, file := range must(fs.Glob(files, "templates/pages/*.html")) {
		name := strings.TrimSuffix(path.Base(file), ".html")
		all[name] = sync.OnceValue(func() *template.Template {
			return template.Must(must(shared().Clone()).Funcs(template.FuncMap{"page": func() string { return name }}).ParseFS(files, file))
		})
	}
	return all
}

func functions() template.FuncMap {
	static := "/static/" + staticVersion() + "/"
	return template.FuncMap{
		"static":   func(file string) string { return static + file },
		"page":     func() string { return "" }, // Each page replaces this with its name.
		"now":      timestamppb.Now,
		"int64":    func(n any) int64 { return reflect.ValueOf(n).Convert(reflect.TypeFor[int64]()).Int() },
		"text":     func(value []byte) string { return strings.ToValidUTF8(string(value), "\uFFFD") },
		"list":     func(items ...string) []string { return items },
		"endsIn":   strings.HasSuffix,
		"sentence": words.Sentence,
		"join":     strings.Join,
		"count":    words.Count,
		"plural":   words.Plural,
		"bytes":    words.Bytes,
		"duration": words.Duration,
		"relative": words.Relative,
		"time":     words.Time,
		"state":    words.State,
		"slug":     words.SlugOf,
		"health":   words.Health,
		"answer":   words.Answer,
		"outcome":  words.Outcome,
		"replay":   words.Replay,
		"outcomes": words.ReplayOutcomes,
		"reason":   words.Reason,
		"options":  form.Options,
		"body":     payload.Show,
		"quote":    payload.Quote,
		"last":     lastAttempt,
	}
}

// staticVersion changes with the static files, so that browsers may keep them for good.
func staticVersion() string {
	sum := sha256.New()
	for _, file := range must(fs.Glob(files, "static/*")) {
		sum.Write(must(files.ReadFile(file)))
	}
	return hex.EncodeToString(sum.Sum(nil)[:6])
}

func staticFiles() http.Handler {
	version := staticVersion()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// During an upgrade, the page may have come from a node with other files.
		if r.PathValue("version") == version {
			w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
		}
		http.ServeFileFS(w, r, files, "static/"+path.Base(r.PathValue("file")))
	})
}

// view is what a template gets: the visit, and the data of its own.
type view struct {
	*visit
	Title string
	Data  any
}

// With returns the view for a nested template.
func (w view) With(data any) view { return view{w.visit, w.Title, data} }

// Posted reports whether the page answers a form, and so cannot be fetched again.
func (w view) Posted() bool { return w.posted() }

func (v *visit) render(page, title string, data any) error {
	if v.Problem != "" && v.Typed("dialog") != "" {
		// The top of a page is written before its dialogs, so a first pass finds whether the posted one is still there.
		if _, err := v.execute(page, "content", view{v, title, data}); err != nil {
			return err
		}
	}
	return v.renderPart(page, "layout", view{v, title, data})
}

func (v *visit) renderPart(page, part string, content view) error {
	html, err := v.execute(page, part, content)
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(v.status)
	_, _ = v.w.Write(html) // This fails only if the visitor has gone.
	return nil
}

func (v *visit) execute(page, part string, content view) ([]byte, error) {
	var html bytes.Buffer
	err := v.dashboard.views[page]().ExecuteTemplate(&html, part, content)
	return html.Bytes(), err
}

// download sends a stored body so that no browser shows or runs it.
func (v *visit) download(name string, body []byte) error {
	header := v.w.Header()
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	header.Set("Content-Security-Policy", "default-src 'none'; sandbox")
	_, _ = v.w.Write(body)
	return nil
}
