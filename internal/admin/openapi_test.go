package admin

import (
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/api"
)

func loadOpenAPI(t *testing.T) *openapi3.T {
	t.Helper()
	doc, err := openapi3.NewLoader().LoadFromData(openAPI)
	if err == nil {
		err = doc.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

func TestOpenAPIListsExactlyTheRoutes(t *testing.T) {
	var documented []string
	for path, item := range loadOpenAPI(t).Paths.Map() {
		for method := range item.Operations() {
			documented = append(documented, method+" "+path)
		}
	}
	h := NewHandler(nil, zap.NewNop())
	h.HandleMonitoring(http.NotFoundHandler(), nil)
	slices.Sort(documented)
	if served := slices.Sorted(slices.Values(h.Patterns())); !slices.Equal(documented, served) {
		t.Errorf("documented:\n%s\nserved:\n%s", strings.Join(documented, "\n"), strings.Join(served, "\n"))
	}
}

func TestOpenAPIDescribesExactlyTheFields(t *testing.T) {
	schemas := loadOpenAPI(t).Components.Schemas
	for _, value := range []any{
		api.Status{}, api.NodeDetail{}, api.NewNode{}, api.DrainResult{}, api.WaitResult{}, api.ReloadResult{}, api.UpgradeResult{},
		api.Event{}, api.AlertTest{}, api.DashboardLink{}, api.Access{}, api.Traffic{}, api.Problem{},
	} {
		typ := reflect.TypeOf(value)
		compareSchema(t, typ.Name(), typ, schemas[typ.Name()].Value)
	}
}

func compareSchema(t *testing.T, place string, typ reflect.Type, schema *openapi3.Schema) {
	t.Helper()
	want := map[reflect.Kind]string{
		reflect.String: "string", reflect.Bool: "boolean", reflect.Int: "integer", reflect.Uint64: "integer", reflect.Slice: "array",
	}[typ.Kind()]
	switch {
	case typ == reflect.TypeFor[time.Time]():
		want = "string"
	case typ == reflect.TypeFor[api.Seconds]():
		want = "number"
	case typ.Kind() == reflect.Pointer:
		compareSchema(t, place, typ.Elem(), schema)
		return
	case typ.Kind() == reflect.Struct:
		compareFields(t, place, typ, schema)
		return
	}
	if !schema.Type.Is(want) {
		t.Errorf("%s is documented as %v, and is a %s", place, schema.Type, typ)
	} else if want == "array" {
		compareSchema(t, place, typ.Elem(), schema.Items.Value)
	}
}

func compareFields(t *testing.T, place string, typ reflect.Type, schema *openapi3.Schema) {
	t.Helper()
	properties, required := openapi3.Schemas{}, []string{}
	for _, part := range append(openapi3.SchemaRefs{{Value: schema}}, schema.AllOf...) {
		maps.Copy(properties, part.Value.Properties)
		required = append(required, part.Value.Required...)
	}
	for _, field := range reflect.VisibleFields(typ) {
		name, _, optional := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous:
		case properties[name] == nil:
			t.Errorf("openapi.yaml lacks %s.%s", place, name)
		case slices.Contains(required, name) == optional:
			t.Errorf("%s.%s must be required if, and only if, it is always sent", place, name)
		default:
			compareSchema(t, place+"."+name, field.Type, properties[name].Value)
		}
		delete(properties, name)
	}
	for name := range properties {
		t.Errorf("%s.%s is documented, and does not exist", place, name)
	}
}
