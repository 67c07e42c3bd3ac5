"""How admins look after their staff: invitations, and the Staff pages."""
