package catalog

import (
	"strings"

	"github.com/hookwheel/hookwheel/dataplane/egress"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// This file hides the credentials in settings that are to be shown, and puts
// them back in settings that come in. Each Mask function and its unmask function
// must cover the same fields.

// MaskProject hides the credentials in a project's settings.
func MaskProject(project *hookwheelv1.Project) {
	if project.Egress != nil {
		maskURL(project.Egress.ProxyUrl)
	}
}

func unmaskProject(project, old *hookwheelv1.Project) error {
	if project.Egress == nil {
		return nil
	}
	return unmaskURL("egress.proxy_url", project.Egress.ProxyUrl, old.GetEgress().GetProxyUrl())
}

// MaskChannel hides the credentials in a channel's settings.
func MaskChannel(channel *hookwheelv1.Channel) {
	maskHeaders(channel.Headers)
	maskVerification(channel.Verification)
}

func unmaskChannel(channel, old *hookwheelv1.Channel) error {
	if err := unmaskVerification(channel.Verification, old.Verification); err != nil {
		return err
	}
	return unmaskHeaders(channel.Headers, old.Headers)
}

// MaskEndpoint hides the credentials in an endpoint's settings.
func MaskEndpoint(endpoint *hookwheelv1.Endpoint) {
	maskHeaders(endpoint.Headers)
	if direct, ok := endpoint.Destination.(*hookwheelv1.Endpoint_Url); ok {
		maskURL(&direct.Url)
	}
	if endpoint.Oauth2 != nil {
		maskURL(endpoint.Oauth2.TokenUrl)
		maskText(endpoint.Oauth2.ClientSecret)
	}
	if endpoint.Tls != nil {
		maskText(endpoint.Tls.ClientKey)
	}
}

func unmaskEndpoint(endpoint, old *hookwheelv1.Endpoint) error {
	if direct, ok := endpoint.Destination.(*hookwheelv1.Endpoint_Url); ok {
		if err := unmaskURL("url", &direct.Url, old.GetUrl()); err != nil {
			return err
		}
	}
	if oauth2 := endpoint.Oauth2; oauth2 != nil {
		if err := unmaskURL("oauth2.token_url", oauth2.TokenUrl, old.GetOauth2().GetTokenUrl()); err != nil {
			return err
		}
		if err := unmaskText("oauth2.client_secret", oauth2.ClientSecret, old.GetOauth2().GetClientSecret()); err != nil {
			return err
		}
	}
	if tls := endpoint.Tls; tls != nil {
		if err := unmaskText("tls.client_key", tls.ClientKey, old.GetTls().GetClientKey()); err != nil {
			return err
		}
		// Certificates are shown, and PEM files often bundle them with their key.
		if strings.Contains(tls.GetClientCertificate()+tls.GetCaCertificates(), "PRIVATE KEY") {
			return invalid("tls", "a private key may be given only in client_key, which is never shown")
		}
	}
	return unmaskHeaders(endpoint.Headers, old.Headers)
}

func maskText(text *string) {
	if text != nil && *text != "" {
		*text = egress.Masked
	}
}

func unmaskText(field string, text *string, old string) error {
	if text == nil || *text != egress.Masked {
		return nil
	}
	if old == "" {
		return invalid(field, "%s stands for a hidden value, but none is stored here; give the real one", egress.Masked)
	}
	*text = old
	return nil
}

func maskURL(url *string) {
	if url != nil {
		*url = egress.MaskURL(*url)
	}
}

// unmaskURL never moves hidden credentials into a different URL.
func unmaskURL(field string, url *string, old string) error {
	switch {
	case url == nil || *url == old:
	case *url == egress.MaskURL(old):
		*url = old
	case strings.Contains(*url, egress.Masked+"@"), strings.Contains(*url, "="+egress.Masked), strings.Contains(*url, egress.IngestRoute+egress.Masked):
		return invalid(field, "%s stands for hidden credentials; a new URL must have the real ones", egress.Masked)
	}
	return nil
}

func maskHeaders(headers map[string]string) {
	for name, value := range headers {
		if egress.IsCredentialHeader(name) {
			maskText(&value)
			headers[name] = value
		}
	}
}

func unmaskHeaders(headers, old map[string]string) error {
	for name, value := range headers {
		if value != egress.Masked || !egress.IsCredentialHeader(name) {
			continue
		}
		if err := unmaskText("headers["+name+"]", &value, old[name]); err != nil {
			return err
		}
		headers[name] = value
	}
	return nil
}
