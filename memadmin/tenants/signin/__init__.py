"""How staff prove who they are: passwords, second factors and single sign-on."""
