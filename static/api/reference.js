// Swagger UI has a dark theme, but waits for a class to turn it on.
document.documentElement.classList.toggle("dark-mode", matchMedia("(prefers-color-scheme: dark)").matches);
