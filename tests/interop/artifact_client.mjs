// usage: node artifact_client.mjs CLIENT_FILE METHOD ARGUMENTS_JSON. The last line printed is the method's result.
const [file, method, given] = process.argv.slice(2);
const { default: client } = await import(file);
console.log(JSON.stringify(await client[method](...JSON.parse(given))));
