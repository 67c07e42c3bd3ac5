"""Single sign-on (SSO) with OpenID Connect, at the installation's provider or at a tenant's own."""
