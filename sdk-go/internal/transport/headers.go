package transport

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"strings"
)

var (
	headerName = regexp.MustCompile(`^[0-9a-z_.-]+$`)
	printable  = regexp.MustCompile(`^[ -~]*$`)
)

// Headers go with every call. They are gRPC's per-call credentials.
type Headers struct {
	Fixed map[string]string
	// Token, if set, is asked before every call.
	Token func(context.Context) (string, error)
}

// Set adds a fixed header. Its error does not quote the value, which may be a secret.
func (h *Headers) Set(name, value string) error {
	name = strings.ToLower(name)
	if !headerName.MatchString(name) || !printable.MatchString(value) {
		return fmt.Errorf("the header %q has an invalid name, or a value that is not printable ASCII", name)
	}
	if h.Fixed == nil {
		h.Fixed = map[string]string{}
	}
	h.Fixed[name] = value
	return nil
}

// SetToken drops white space around the token, such as the newline that ends a file.
func (h *Headers) SetToken(token string) error {
	return h.Set("authorization", "Bearer "+strings.TrimSpace(token))
}

// GetRequestMetadata implements credentials.PerRPCCredentials.
func (h *Headers) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	if h.Token == nil {
		return h.Fixed, nil
	}
	token, err := h.Token(ctx)
	if err != nil {
		return nil, fmt.Errorf("the token function failed: %v", err)
	}
	current := Headers{Fixed: maps.Clone(h.Fixed)}
	err = current.SetToken(token)
	return current.Fixed, err
}

// RequireTransportSecurity is false, since TLS may end at a sidecar.
func (*Headers) RequireTransportSecurity() bool { return false }
