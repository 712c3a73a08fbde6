package admin

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/hlb/hlb/internal/api"
)

// answer makes an endpoint that sends the result of a call as JSON.
func answer[T any](call func(*http.Request) (*T, error)) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		result, err := call(r)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // fails only if the caller has left
		return nil
	}
}

// WriteProblem answers with err as application/problem+json.
func WriteProblem(w http.ResponseWriter, err error) {
	problem, ok := errors.AsType[*api.Problem](err)
	if !ok {
		problem = api.Errorf(api.Internal, "%v", err)
	}
	if problem.Code == api.Superseded {
		w.Header().Set("Retry-After", "1")
		w.Header().Set("Connection", "close")
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(problem.Status)
	_ = json.NewEncoder(w).Encode(problem) // fails only if the caller has left
}
