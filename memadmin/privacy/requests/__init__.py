"""Privacy requests: what people ask for under the GDPR or the CCPA, from its receipt to its close."""
