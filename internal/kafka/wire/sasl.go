package wire

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

func (c *conn) login(ctx context.Context, s SASL) error {
	mechanism, err := s.load(ctx)
	if err != nil {
		return &setupError{err}
	}
	if err := c.offer(mechanism.Name()); err != nil {
		return err
	}
	session, message, err := mechanism.Start(ctx)
	for done := false; err == nil && !done; {
		req := &kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: message}
		sent := time.Now()
		var r kmsg.Response
		if r, err = c.handshake(req); err != nil {
			break
		}
		resp := r.(*kmsg.SASLAuthenticateResponse)
		if resp.SessionLifetimeMillis > 0 {
			// The broker hangs up on the first request after the session's end.
			c.expires = sent.Add(time.Duration(resp.SessionLifetimeMillis) * time.Millisecond / 10 * 9)
		}
		if err = Reason(resp.ErrorCode, resp.ErrorMessage); err == nil {
			done, message, err = session.Next(ctx, resp.SASLAuthBytes)
		}
	}
	if err == nil {
		return nil
	}
	fix := fmt.Sprintf("check the password of %q, and that this user exists for %s", s.Username, mechanism.Name())
	if s.Username == "" {
		fix = "check that the token has not expired, and that the broker accepts its issuer and audience"
	}
	if errors.Is(err, errHungUp) { // perhaps only a restart
		return &linkError{c.pool.route, fmt.Errorf("%s hung up during the login: if it keeps doing so, %s: %w", c.pool.route, fix, err)}
	}
	return &setupError{fmt.Errorf("%s refused the login: %s: %w", c.pool.route, fix, err)}
}

func (c *conn) offer(mechanism string) error {
	r, err := c.handshake(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: mechanism})
	if err != nil {
		return fmt.Errorf("offering SASL (is this a SASL listener?): %w", err)
	}
	resp := r.(*kmsg.SASLHandshakeResponse)
	switch err := Code(resp.ErrorCode); {
	case errors.Is(err, IllegalSASLState):
		return &setupError{fmt.Errorf("%s does not use SASL: remove --sasl-mechanism, or use the port of its SASL listener: %w", c.pool.route, err)}
	case err != nil:
		return &setupError{fmt.Errorf("%s does not accept %s: set --sasl-mechanism to one of %q: %w", c.pool.route, mechanism, resp.SupportedMechanisms, err)}
	}
	return nil
}

// load gathers the credentials for one login.
func (s SASL) load(ctx context.Context) (sasl.Mechanism, error) {
	if s.mechanism() == "OAUTHBEARER" {
		token, err := s.token(ctx)
		return bearer(token), err
	}
	password, err := secret(s.Password, "--sasl-password-file", s.PasswordFile)
	if err != nil {
		return nil, err
	}
	algorithm := scram.SHA512
	switch s.mechanism() {
	case "PLAIN":
		return plain.Mechanism{Username: s.Username, Password: password}, nil
	case "SCRAM-SHA-256":
		algorithm = scram.SHA256
	}
	m, err := scram.Mechanism(algorithm, s.Username, password)
	if err != nil { // its text holds the password
		return nil, errors.New("the SASL user name or password has a character that SCRAM forbids, such as a control character")
	}
	return m, nil
}

func (s SASL) token(ctx context.Context) (string, error) {
	if s.TokenFile != "" {
		return secret("", "--sasl-token-file", s.TokenFile)
	}
	clientSecret, err := secret(s.ClientSecret, "--sasl-client-secret-file", s.ClientSecretFile)
	if err != nil {
		return "", err
	}
	cfg := clientcredentials.Config{ClientID: s.ClientID, ClientSecret: clientSecret, TokenURL: s.TokenURL, Scopes: s.Scopes}
	token, err := cfg.Token(ctx)
	if refusal := new(oauth2.RetrieveError); errors.As(err, &refusal) { // its body may echo the secret
		return "", fmt.Errorf("--sasl-token-url answered %d %q: check the URL, the client id, the secret and the scopes", refusal.Response.StatusCode, refusal.ErrorCode)
	}
	if err != nil {
		return "", fmt.Errorf("--sasl-token-url gave no token: %w", err)
	}
	return token.AccessToken, nil
}

// secret is the value, or else what the file holds, without the space around it.
func secret(value, flag, path string) (string, error) {
	if path == "" {
		return value, nil
	}
	b, err := readText(flag, path)
	if err != nil {
		return "", err
	}
	if value = strings.TrimSpace(string(b)); value == "" {
		return "", fmt.Errorf("%s: %s is empty", flag, path)
	}
	return value, nil
}

// bearer is the OAUTHBEARER mechanism of RFC 7628, with its token.
type bearer string

func (bearer) Name() string { return "OAUTHBEARER" }

func (b bearer) Start(context.Context) (sasl.StateMachine, []byte, error) {
	return b, []byte("n,,\x01auth=Bearer " + b + "\x01\x01"), nil
}

// Next gets a challenge only where the token was refused.
func (bearer) Next(_ context.Context, challenge []byte) (bool, []byte, error) {
	if len(challenge) > 0 {
		return false, nil, fmt.Errorf("%w: %q", SASLAuthenticationFailed, challenge)
	}
	return true, nil, nil
}
