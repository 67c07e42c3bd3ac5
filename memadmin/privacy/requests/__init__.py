"""Privacy requests: what people ask for under the GDPR or the CCPA, from intake until they are closed."""
