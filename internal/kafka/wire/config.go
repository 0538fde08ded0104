package wire

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Config says how to reach a cluster.
type Config struct {
	// Brokers are the HOST:PORT addresses to start from.
	Brokers []string
	// ClientID goes with every request. Quotas can be set on it.
	ClientID string
	TLS      TLS
	SASL     SASL
	// OnThrottle, if set, is called for every throttled reply, fetches too.
	OnThrottle func(broker int32, d time.Duration)
}

// TLS holds the encryption settings. Naming any file turns TLS on. The files
// are read again for each new connection.
type TLS struct {
	Enabled bool
	// CAFile holds the authorities to trust, in place of the system's.
	CAFile string
	// CertFile and KeyFile are the client's certificate, for mutual TLS.
	CertFile, KeyFile string
}

// SASL holds the login settings. The files are read again for each new
// connection.
type SASL struct {
	// Mechanism is plain, scram-sha-256, scram-sha-512 or oauthbearer, in any
	// letter case. Empty means no login.
	Mechanism string
	// Username, with Password or PasswordFile, is for plain and SCRAM.
	Username, Password, PasswordFile string
	// TokenFile holds a ready token for oauthbearer.
	TokenFile string
	// TokenURL issues oauthbearer tokens for the client credentials below.
	TokenURL, ClientID, ClientSecret, ClientSecretFile string
	Scopes                                             []string
}

// Validate checks the settings against each other. It reads no file.
func (c Config) Validate() error {
	if len(c.Brokers) == 0 {
		return errors.New("--brokers is empty: give at least one HOST:PORT")
	}
	for _, b := range c.Brokers {
		host, port, err := net.SplitHostPort(strings.TrimSpace(b))
		n, _ := strconv.ParseUint(port, 10, 32)
		if err != nil || host == "" || strings.ContainsAny(host, "/, ") || n == 0 || n > math.MaxUint16 {
			return fmt.Errorf("--brokers: %q is not HOST:PORT: write it like kafka:9092, with no scheme", b)
		}
	}
	if len(c.ClientID) > math.MaxInt16 {
		return fmt.Errorf("--client-id has %d bytes: Kafka allows %d", len(c.ClientID), math.MaxInt16)
	}
	if (c.TLS.CertFile == "") != (c.TLS.KeyFile == "") {
		return errors.New("--tls-cert-file and --tls-key-file go together: set both or neither")
	}
	return c.SASL.validate()
}

func (t TLS) on() bool { return t != TLS{} }

// mechanism is the name as Kafka spells it.
func (s SASL) mechanism() string {
	return strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(s.Mechanism), "_", "-"))
}

func (s SASL) validate() error {
	const choices = "plain, scram-sha-256, scram-sha-512 or oauthbearer"
	password := s.Username+s.Password+s.PasswordFile != ""
	client := s.TokenURL+s.ClientID+s.ClientSecret+s.ClientSecretFile != "" || len(s.Scopes) > 0
	token := client || s.TokenFile != ""
	switch s.mechanism() {
	case "":
		if password || token {
			return errors.New("SASL credentials are set without --sasl-mechanism: set it to " + choices)
		}
	case "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512":
		switch {
		case token:
			return fmt.Errorf("--sasl-mechanism %s takes no token settings: remove them, or use oauthbearer", s.Mechanism)
		case s.Username == "":
			return fmt.Errorf("--sasl-mechanism %s needs --sasl-username", s.Mechanism)
		case (s.Password == "") == (s.PasswordFile == ""):
			return fmt.Errorf("--sasl-mechanism %s needs exactly one of --sasl-password and --sasl-password-file", s.Mechanism)
		}
	case "OAUTHBEARER":
		switch {
		case password:
			return errors.New("--sasl-mechanism oauthbearer takes no --sasl-username or --sasl-password: use --sasl-token-file or --sasl-token-url")
		case client == (s.TokenFile != ""):
			return errors.New("--sasl-mechanism oauthbearer needs exactly one of --sasl-token-file and --sasl-token-url with its client credentials")
		case client:
			return s.validateClient()
		}
	default:
		return fmt.Errorf("--sasl-mechanism: %q is unknown: use %s", s.Mechanism, choices)
	}
	return nil
}

func (s SASL) validateClient() error {
	if u, err := url.Parse(s.TokenURL); err != nil || u.Host == "" || (u.Scheme != "https" && u.Scheme != "http") {
		return errors.New("--sasl-token-url is not a URL: write it like https://login.example.com/oauth/token")
	}
	if s.ClientID == "" || (s.ClientSecret == "") == (s.ClientSecretFile == "") {
		return errors.New("--sasl-token-url needs --sasl-client-id and exactly one of --sasl-client-secret and --sasl-client-secret-file")
	}
	return nil
}
